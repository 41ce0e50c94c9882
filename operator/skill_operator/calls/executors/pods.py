"""Takes an admitted call to a pod: it waits its turn, runs at most once, and is measured."""

import asyncio
import contextlib
import random
from collections.abc import Awaitable, Callable, Iterator

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.budget import Budget, Claim, no_room
from skill_operator.calls.context import Call
from skill_operator.calls.meter import Meter
from skill_operator.calls.routes import Route
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.calls.stages.choose import Choice, choose
from skill_operator.rollout.analysis import Sample
from skill_operator.rollout.split import is_compared

HOLD_SECONDS = 90
PLACES_PER_SKILL = 1024
"""For calls that run or wait. One caller can take half."""
_MAX_UNREAD = 32 * 2**20
"""A caller with more unread from a skill starts no further call to it."""
_RUN_HOLD_SECONDS = 3600
_IDEMPOTENT_TRIES = 3


class PodExecutor:
    def __init__(
        self,
        runner_client: RunnerClient,
        meter: Meter,
        replies: Budget,
        current: Callable[[Call], Awaitable[Route]],
    ) -> None:
        self._runner_client, self._meter, self._replies, self._current = (
            runner_client,
            meter,
            replies,
            current,
        )
        self._places: dict[ObjectKey, Budget] = {}
        self._withdrawing: set[asyncio.Task[None]] = set()

    async def dispatch(self, call: Call) -> Reply:
        """Raises a Failure only if nothing ran."""
        began = asyncio.get_running_loop().time()
        with self._place(call):
            reply = await self._run(call, began)
            for _ in range(_IDEMPOTENT_TRIES - 1):
                lost = reply.failure and reply.failure.kind == ErrorKind.LOST
                if not (lost and call.target and call.target.revision.settings.idempotent):
                    break
                try:
                    reply = await self._run(call, began)
                except Failure:  # it would say that nothing ran, but the first try may have
                    break
        return reply

    @contextlib.contextmanager
    def _place(self, call: Call) -> Iterator[None]:
        assert call.key and call.caller
        if not (places := self._places.get(call.key)):
            places = self._places[call.key] = Budget(PLACES_PER_SKILL)
        place = Claim(places, call.caller.name)
        if not place.resize(1):
            raise Failure(ErrorKind.OVERLOADED, "this caller's share of the skill's queue is full")
        try:
            yield
        finally:
            place.close()
            if places.idle:
                del self._places[call.key]

    async def _run(self, call: Call, began: float) -> Reply:
        assert call.key
        call.reply.skill = call.backlog.skill = call.key
        hold = _RUN_HOLD_SECONDS if call.background else HOLD_SECONDS
        while True:
            route = await self._current(call)
            choice = choose(route, call)
            deadline = began + max(hold, choice.target.revision.longest_call)
            with self._meter.counting(call.key, choice.target):
                address = await self._acquire(call, route, choice, deadline)
                if address and (reply := await self._attempt(call, choice, address)):
                    choice.target.note(reply.failure)
                    self._sample(route, choice, reply)
                    return reply
            try:
                async with call.while_wanted(deadline):
                    await self._replies.until(lambda: self._keeps_up(call))
            except TimeoutError:
                raise no_room() from None

    def _keeps_up(self, call: Call) -> bool:
        """A reply's size is known only once the call has run, so it is limited beforehand."""
        assert call.key
        return self._replies.held(call.reply.caller, call.key) <= _MAX_UNREAD

    async def _acquire(
        self, call: Call, route: Route, choice: Choice, deadline: float
    ) -> str | None:
        """Returns a pod's address, or None if the call must wait for something else first."""
        assert call.caller
        pool = choice.target.pool
        try:
            if not (address := pool.acquire_now()):
                async with call.while_wanted(deadline):
                    address = await pool.acquire(call.caller.name)
        except TimeoutError:
            if pool.alive:
                raise Failure(ErrorKind.OVERLOADED, "every pod stayed busy") from None
            raise Failure(ErrorKind.UNAVAILABLE, f"no pod became ready: {route.trouble}") from None
        if address and (call.abandoned or not self._keeps_up(call)):
            pool.release(address)
            return None
        return address

    async def _attempt(self, call: Call, choice: Choice, address: str) -> Reply | None:
        """Returns None if the call did not start."""
        target, identity = choice.target, {"X-Skill-Call": f"{random.getrandbits(96):x}"}

        def withdraw() -> None:
            # It may be in the runner's queue, behind other gateways' calls.
            task = asyncio.create_task(
                self._runner_client.withdraw(target.revision, address, identity)
            )
            self._withdrawing.add(task)
            task.add_done_callback(self._withdrawing.discard)

        refused, call.on_hang_up = False, withdraw
        try:
            return await self._runner_client.call(
                target,
                address,
                choice.input,
                call.context | identity,
                call.progress,
                for_run=call.background,
                claim=call.reply,
                exact_progress=not call.background,
            )
        except NotStarted:
            refused = not call.abandoned
            return None
        except Failure as lost:
            refused = True
            return Reply(0, failure=lost)
        finally:
            call.on_hang_up = None
            target.pool.release(address, refused=refused)

    def _sample(self, route: Route, choice: Choice, reply: Reply) -> None:
        failure, analysis = reply.failure, route.status.analysis
        if choice.key is None or not analysis or not is_compared(choice.key, route.percent):
            return
        if not (failure and failure.kind == ErrorKind.INVALID_INPUT):
            code = failure.code[:64] if failure else None
            sample = Sample(choice.track, choice.key, code, reply.seconds)
            self._meter.sample(route.key, analysis.window, sample)
