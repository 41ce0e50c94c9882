"""The executor that takes a call to a pod of its revision. The call waits there for its turn.

A call runs at most once, unless its skill is idempotent.
"""

import asyncio
import random
from functools import partial

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.budget import Budget, Claim, no_room
from skill_operator.calls.context import Call, caller_hung_up
from skill_operator.calls.executors.interface import OutdatedChoice
from skill_operator.calls.executors.silent_pods import SilentPods, patience_after
from skill_operator.calls.meter import Meter
from skill_operator.calls.pool import Turn
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.calls.stages.choose import Choice
from skill_operator.calls.stages.fallback import may_fall_back
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.storage.workspaces import owner_of

POD_WAIT_SECONDS = 90
"""How long a call may wait for a pod, unless one call of its skill can take longer."""
PLACES_PER_SKILL = 1024
"""How many calls of one skill may run or wait. One caller can take half of these places."""
_MAX_UNREAD = 32 * 2**20
"""A caller that has more unread bytes from a skill starts no further call to it."""
_IDEMPOTENT_REPEATS = 2
_FALLBACK_WAIT_SECONDS, _SKIP_SECONDS = 10, 30
"""A call with a fallback waits this long for a first pod. Then, for a while, none waits."""


class PodExecutor:
    def __init__(
        self, routes: RouteTable, runner_client: RunnerClient, meter: Meter, replies: Budget
    ) -> None:
        self._routes, self._runner_client = routes, runner_client
        self._meter, self._replies = meter, replies
        self._queues: dict[ObjectKey, Budget] = {}
        self._withdrawals: set[asyncio.Task[None]] = set()
        self._silent_pods = SilentPods(routes, runner_client)
        routes.listeners.append(self._route_changed)

    def _route_changed(self, skill: ObjectKey) -> None:
        if not self._routes.get(skill):
            self._queues.pop(skill, None)

    async def execute(self, call: Call, choice: Choice) -> Reply:
        """Tries pods until one starts the call, and again if an idempotent call is lost."""
        skill, target = choice.route.key, choice.target
        self._join_queue(call, skill)
        while True:
            route = self._routes.get(skill)
            if not route or not choice.holds_for(route):
                raise OutdatedChoice
            self._meter.begin(skill, target)
            try:
                address = target.pool.acquire_now() or await self._wait_for_pod(call, route, choice)
                reply = await self._call_pod(call, choice, address) if address else None
                if reply and not call.request.precheck_only:
                    self._meter.add_outcome(route, choice, reply)
            finally:
                self._meter.end(skill, target)
            if not reply:
                await self._wait_for_reader(call, choice)
            elif reply.failure and _may_repeat(call, choice, reply.failure):
                call.attempts.lost.append(reply)
            else:
                return reply

    def _join_queue(self, call: Call, skill: ObjectKey) -> None:
        """Takes a place in the skill's queue, unless the call has one from an earlier choice."""
        if call.attempts.place:
            return
        if skill not in self._queues:
            self._queues[skill] = Budget(PLACES_PER_SKILL)
        place = Claim(self._queues[skill], call.caller.name)
        if not place.resize(1):
            raise Failure(ErrorKind.OVERLOADED, "this caller's share of the skill's queue is full")
        call.attempts.place, call.attempts.began = place, asyncio.get_running_loop().time()
        call.memory.reply.skill = call.memory.progress.skill = skill

    async def _wait_for_reader(self, call: Call, choice: Choice) -> None:
        try:
            async with call.until_hang_up(_deadline(call, choice)):
                await self._replies.until(lambda: self._reads_its_replies(call, choice.route.key))
        except TimeoutError:
            raise no_room() from None

    def _reads_its_replies(self, call: Call, skill: ObjectKey) -> bool:
        """Says whether the caller has read enough of its replies to start another call.

        A reply's size is known only once the call has run, so memory is limited beforehand.
        """
        return self._replies.held(call.memory.reply.caller, skill) <= _MAX_UNREAD

    async def _wait_for_pod(self, call: Call, route: Route, choice: Choice) -> str | None:
        """Returns the address of a pod with a free slot, or None if the call cannot start yet."""
        if call.abandoned:
            raise caller_hung_up()
        pool, loop = choice.target.pool, asyncio.get_running_loop()
        if _stable_could_answer(choice):
            # Calls that will never be answered may hold all of the canary's slots.
            self._silent_pods.check(route.key, choice.target)
        patience = deadline = _deadline(call, choice)
        if not pool.alive and may_fall_back(call, choice):
            patience = min(deadline, _fallback_deadline(call, route, choice))
        turn = loop.create_future()
        call.on_hang_up = partial(_give_up, turn)
        try:
            return await pool.wait(turn, call.caller.name, patience)
        except TimeoutError:
            if pool.alive and patience < deadline:
                return None
            if pool.alive:
                raise Failure(ErrorKind.OVERLOADED, "every pod stayed busy") from None
            if choice.target.skipped_until < call.attempts.began:
                choice.target.skipped_until = loop.time() + _SKIP_SECONDS
            message = f"no pod became ready: {route.ready_message}"
            raise Failure(ErrorKind.UNAVAILABLE, message) from None
        finally:
            call.on_hang_up = None
            del turn  # It would form a cycle with its exception, and keep the input in memory.

    def _withdraw(self, revision: Revision, address: str, call_id: str) -> None:
        """Takes back a call that may be in the runner's queue, behind other gateways' calls."""
        withdrawal = self._runner_client.withdraw(revision, address, {"X-Skill-Call": call_id})
        task = asyncio.create_task(withdrawal)
        self._withdrawals.add(task)
        task.add_done_callback(self._withdrawals.discard)

    async def _call_pod(self, call: Call, choice: Choice, address: str) -> Reply | None:
        """Sends the call to a pod, and frees the slot. Returns None if the call did not start."""
        target = choice.target
        if call.abandoned or not self._reads_its_replies(call, choice.route.key):
            target.pool.release(address)
            return None
        headers = call.request.forwarded_headers
        call_id = headers["X-Skill-Call"] = f"{random.getrandbits(96):x}"
        call.on_hang_up = partial(self._withdraw, target.revision, address, call_id)
        refused, workspace = False, call.request.workspace
        reach_within = None
        if target.pool.has_other_than(address) or _stable_could_answer(choice):
            reach_within = patience_after(asyncio.get_running_loop().time() - call.attempts.began)
        try:
            return await self._runner_client.call(
                target,
                address,
                choice.input,
                headers,
                call.request.progress,
                claim=call.memory.reply,
                ticket=Ticket(owner_of(call.caller.name), workspace) if workspace else None,
                parent=call.as_parent(target.revision) if target.traits.has_api else None,
                precheck_only=call.request.precheck_only,
                log_stderr=choice.route.live.logs,
                reach_within=reach_within,
            )
        except NotStarted as error:
            if error.silent:
                self._silent_pods.add(choice.route.key, target, address)
            refused = not call.abandoned
            return None
        except Failure as lost:
            refused = True
            return Reply(0, failure=lost)
        finally:
            call.on_hang_up = None
            target.pool.release(address, refused=refused)


def _deadline(call: Call, choice: Choice) -> float:
    return call.attempts.began + max(POD_WAIT_SECONDS, choice.target.traits.longest_call)


def _give_up(turn: Turn) -> None:
    if not turn.done():
        turn.set_exception(caller_hung_up())


def _may_repeat(call: Call, choice: Choice, failure: Failure) -> bool:
    is_safe = failure.kind == ErrorKind.LOST and choice.target.revision.settings.idempotent
    return is_safe and len(call.attempts.lost) < _IDEMPOTENT_REPEATS


def _stable_could_answer(choice: Choice) -> bool:
    """Says whether the call went to a canary only because that had a usable pod."""
    return bool(choice.track == "canary" and choice.canary_was_up and choice.route.stable)


def _fallback_deadline(call: Call, route: Route, choice: Choice) -> float:
    """Returns when a call stops waiting for a revision with no pod, since another can answer."""
    target, began = choice.target, call.attempts.began
    serving = route.status.condition("Serving")
    is_down = began < target.skipped_until or (serving and serving.status == "False")
    return began if is_down else began + _FALLBACK_WAIT_SECONDS
