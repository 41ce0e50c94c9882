"""The one way in: authenticate, authorise, choose a revision, validate, run, record."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator

from skill_operator.gateway import access, runs
from skill_operator.gateway.access import Authenticator, Caller, admits
from skill_operator.gateway.call import Call
from skill_operator.gateway.choice import Choice, choose
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Link, NotStarted, Reply, read_reply
from skill_operator.gateway.meter import Meter
from skill_operator.gateway.rates import Rates
from skill_operator.gateway.record import Audit, record
from skill_operator.gateway.routes import Route, RouteTable
from skill_operator.rollout.analysis import Sample
from skill_operator.rollout.split import is_compared

log = logging.getLogger(__name__)

_AUDITED = ("call", "cancel", "control", "search_skills", "read_skill")
HOLD_SECONDS = 90
MAX_CALLS_PER_SKILL = 512
_RUN_HOLD_SECONDS = 3600
_IDEMPOTENT_TRIES = 3


class Pipeline:
    def __init__(
        self,
        routes: RouteTable,
        authenticator: Authenticator,
        link: Link,
        audit: Audit,
        rates: Rates,
        store: runs.RunStore,
    ) -> None:
        self._rates, self.runs = rates, store
        self.routes, self.meter = routes, Meter(routes)
        self._authenticator, self._link, self._audit = authenticator, link, audit

    @contextlib.asynccontextmanager
    async def admitted(self, call: Call) -> AsyncIterator[None]:
        """Every request of every front runs inside this. Only a Failure comes out of it.

        A front that learns what a request is for only from its body enters twice. The caller is
        identified, and charged, the first time.
        """
        started, outcome = time.monotonic(), "cancelled"
        try:
            if not call.caller:
                self._rates.spend((await self.identify(call)).name, started)
            if call.key:
                call.route = await self.authorised(call)
            yield
            outcome = "ok"
        except Failure as failure:
            outcome = failure.kind
            raise
        except Exception as error:
            outcome = "internal"
            log.exception("a request failed", extra={"request_id": call.id})
            raise Failure("internal", f"request {call.id} met a fault in the gateway") from error
        finally:
            if call.action in _AUDITED or outcome != "ok":
                record(call, outcome, time.monotonic() - started, self._audit)

    async def identify(self, call: Call) -> Caller:
        call.caller = await self._authenticator.identify(call.token, call.address)
        return call.caller

    async def visible(self, call: Call, namespace: str | None = None) -> list[Route]:
        """The skills that the caller could call now."""
        assert call.caller
        serving = (
            route
            for route in self.routes
            if namespace in (None, route.key[0]) and route.enabled and route.targets
        )
        return await access.admitted(self._authenticator, call.caller, serving)

    async def authorised(self, call: Call) -> Route:
        assert call.key and call.caller
        route = self.routes.get(call.key)
        if not route or not await admits(self._authenticator, call.caller, route):
            name = self.routes.name_for(call.key)[:128]
            raise Failure("not_found", f"there is no skill {name} that {call.caller.name} may call")
        return route

    async def invoke(self, call: Call) -> object:
        """Runs an admitted call, at most once, and returns its output."""
        route = await self._current(call)
        has_jobs = any(target.revision.mode == "job" for target in route.targets)
        if has_jobs and choose(route, call).target.revision.mode == "job":
            run = await self.submit(call)
            return (await runs.finished(self.runs, run.key, call)).output()
        reply = await self.dispatch(call)
        if reply.failure:
            raise reply.failure
        return reply.output

    async def submit(self, call: Call) -> runs.Run:
        """Makes a run of an admitted call, once its input is known to be valid."""
        call.background = True
        choice = choose(await self._current(call), call)
        run = await runs.submit(self.runs, call, choice.key)
        call.run = run.key
        return run

    async def _current(self, call: Call) -> Route:
        """A call that waited, for its body or for a pod, follows the route as it is now."""
        assert call.key
        while not call.route or call.route is not self.routes.get(call.key):
            call.route = await self.authorised(call)
        return call.route

    async def dispatch(self, call: Call) -> Reply:
        """Runs the call on a pod that is there, or waits for one."""
        assert call.key
        if self.meter.in_flight(call.key) >= MAX_CALLS_PER_SKILL:
            raise Failure("overloaded", f"{MAX_CALLS_PER_SKILL} calls are running or waiting")
        began, tries = asyncio.get_running_loop().time(), 0
        while True:
            route = await self._current(call)
            choice = choose(route, call)
            revision = choice.target.revision
            hold = _RUN_HOLD_SECONDS if call.background else HOLD_SECONDS
            with self.meter.counting(call.key, choice.target):
                reply = await self._attempt(
                    call, route, choice, began + max(hold, revision.longest_call)
                )
                if reply:
                    choice.target.note(reply.failure)
            if reply:
                self._sample(route, choice, reply)
                tries += 1
                lost = reply.failure and reply.failure.kind == "lost"
                if not (lost and revision.settings.idempotent and tries < _IDEMPOTENT_TRIES):
                    return reply

    async def _attempt(
        self, call: Call, route: Route, choice: Choice, deadline: float
    ) -> Reply | None:
        """None if the call did not start."""
        target, pool = choice.target, choice.target.pool
        try:
            address = await pool.acquire(deadline)
        except TimeoutError:
            if pool.alive:
                raise Failure("overloaded", "every pod stayed busy") from None
            raise Failure("unavailable", f"no pod became ready: {route.trouble}") from None
        if not address:
            return None
        refused = False
        try:
            line = await self._link.call(
                target.revision, address, choice.body, call.context, call.progress
            )
        except NotStarted:
            refused = True
            return None
        except Failure as lost:
            refused = True
            return Reply(0, failure=lost)
        finally:
            pool.release(address, refused=refused)
        return read_reply(line, target.revision, target.checker)

    def _sample(self, route: Route, choice: Choice, reply: Reply) -> None:
        failure, analysis = reply.failure, route.status.analysis
        if choice.key is None or not analysis or not is_compared(choice.key, route.percent):
            return
        if not (failure and failure.kind == "invalid_input"):
            code = failure.code[:64] if failure else None
            sample = Sample(choice.track, choice.key, code, reply.seconds)
            self.meter.sample(route.key, analysis.window, sample)
