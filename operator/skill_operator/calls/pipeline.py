"""The one way in: authenticate, authorise, choose a revision, validate, run, record."""

import contextlib
import logging
import time
from collections.abc import AsyncIterator

from skill_operator.api.run import MAX_OUTPUT
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.audit import Audit, record
from skill_operator.calls.budget import ROOM_SECONDS, SMALL, Budget, Claim, no_room
from skill_operator.calls.context import Call
from skill_operator.calls.executors import runs
from skill_operator.calls.executors.pods import PodExecutor
from skill_operator.calls.meter import Meter
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages import authorise
from skill_operator.calls.stages.authorise import Authenticator, Caller, admits
from skill_operator.calls.stages.choose import choose
from skill_operator.calls.stages.rate_limit import RateLimiter

log = logging.getLogger(__name__)

_AUDITED = ("call", "cancel", "control", "search_skills", "read_skill")
REQUEST_BYTES = REPLY_BYTES = 128 * 2**20
"""With one parsed value and one unpacked bundle, these are what bounds the gateway's memory."""


class Pipeline:
    def __init__(
        self,
        routes: RouteTable,
        authenticator: Authenticator,
        runner_client: RunnerClient,
        audit: Audit,
        rates: RateLimiter,
        store: runs.RunStore,
    ) -> None:
        self._rates, self.runs = rates, store
        self.routes, self.meter = routes, Meter(routes)
        self._authenticator, self._audit = authenticator, audit
        self._requests, self._replies = Budget(REQUEST_BYTES, SMALL), Budget(REPLY_BYTES, SMALL)
        self.dispatch = PodExecutor(
            runner_client, self.meter, self._replies, self._current
        ).dispatch

    @contextlib.asynccontextmanager
    async def admitted(self, call: Call) -> AsyncIterator[None]:
        """Every request of every front runs inside this. Only a Failure comes out of it.

        A front that learns what a request is for only from its body enters twice. The caller is
        identified, and charged, the first time. The front closes the call once its reply is sent.
        """
        started, outcome = time.monotonic(), "cancelled"
        try:
            if not call.caller:
                name = (await self.identify(call)).name
                self._rates.spend(name, started)
                call.request = Claim(self._requests, name)
                call.reply, call.backlog = Claim(self._replies, name), Claim(self._replies, name)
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
            raise Failure(
                ErrorKind.INTERNAL, f"request {call.id} met a fault in the gateway"
            ) from error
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
            if namespace in (None, route.key.namespace) and route.enabled and route.targets
        )
        return await authorise.admitted(self._authenticator, call.caller, serving)

    async def authorised(self, call: Call) -> Route:
        assert call.key and call.caller
        route = self.routes.get(call.key)
        if not route or not await admits(self._authenticator, call.caller, route):
            name = self.routes.name_for(call.key)[:128]
            raise Failure(
                ErrorKind.NOT_FOUND, f"there is no skill {name} that {call.caller.name} may call"
            )
        return route

    async def invoke(self, call: Call) -> bytes:
        """Runs an admitted call, at most once, and returns its output as JSON text."""
        route, keyed = await self._current(call), bool(call.headers.get("idempotency-key"))
        has_jobs = any(target.revision.mode == "job" for target in route.targets)
        # Only a run is stored, so only a run can be found again by its key from any gateway.
        if keyed or (has_jobs and choose(route, call).target.revision.mode == "job"):
            key = (await self.submit(call)).key
            call.input = None
            call.request.resize(0)
            call.reply.resize(0)
            run = await self._await_run(call, key, keep=keyed)
            try:
                return run.output_text()
            except Failure as failure:
                if keyed and failure.retryable:
                    failure.hint += " Use a new Idempotency-Key: this one keeps this result."
                raise
        reply = await self.dispatch(call)
        if reply.failure:
            raise reply.failure
        return reply.text

    async def submit(self, call: Call) -> runs.Run:
        """Makes a run of an admitted call, once its input is known to be valid."""
        call.background = True
        if call.headers.get("idempotency-key"):
            await self.reserve_result(call)
        key = choose(await self._current(call), call).key
        run = await runs.submit(self.runs, call, key)
        call.run = run.key
        return run

    async def reserve_result(self, call: Call) -> None:
        """Waits for room to read a run that may have a result."""
        if not await call.reply.wait(MAX_OUTPUT, ROOM_SECONDS):
            raise no_room()

    async def finished(self, call: Call, key: ObjectKey) -> runs.Run:
        """Waits for a run's end. Its result is kept only once the caller's share has room."""
        while True:
            run = await runs.finished(self.runs, key, call)
            if call.reply.resize(len(run.result)):
                return run
            size, call.progress = len(run.result), None
            del run
            await call.reply.wait(size, ROOM_SECONDS)

    async def _await_run(self, call: Call, key: ObjectKey, *, keep: bool) -> runs.Run:
        """`keep` is for a run whose caller can come back for it."""
        try:
            async with call.while_wanted():
                return await self.finished(call, key)
        except Failure as failure:
            if call.abandoned and not keep:
                await self._cancel_unless_started(call, key)
            if failure.retryable:
                raise Failure(
                    ErrorKind.LOST, f"the run {key.name} cannot be followed: {failure}"
                ) from None
            raise

    async def _cancel_unless_started(self, call: Call, key: ObjectKey) -> None:
        with contextlib.suppress(Failure):
            run = await self.runs.read(key, call)
            if run and run.status.phase in ("Pending", "Queued"):
                await self.runs.cancel(key)

    async def _current(self, call: Call) -> Route:
        """A call that waited, for its body or for a pod, follows the route as it is now."""
        assert call.key
        while not call.route or call.route is not self.routes.get(call.key):
            call.route = await self.authorised(call)
        return call.route
