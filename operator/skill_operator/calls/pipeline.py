"""Takes each request of each front through the stages, in order, and a call on to its executor.

A front calls `admit` once for a request, and `authorise` if the request names a skill. For a call
it then reads the input, and calls `invoke` or `submit`. Each stage is a module in `stages/`, and
refuses by raising a Failure. Each executor is a module in `executors/`.
"""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.audit import Audit, Auditor
from skill_operator.calls.budget import UNCOUNTED_BYTES, Budget, Claim
from skill_operator.calls.context import (
    Action,
    CacheUse,
    Call,
    Caller,
    CallRecord,
    CallRequest,
    MemoryClaims,
    NestedRequest,
)
from skill_operator.calls.executors.interface import Executor, OutdatedChoice
from skill_operator.calls.executors.pods import PodExecutor
from skill_operator.calls.executors.runs import RunExecutor
from skill_operator.calls.executors.workflows import WorkflowExecutor
from skill_operator.calls.meter import Meter
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.calls.run_stores.interface import Run, RunStore
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.authorise import authorise, authorise_nested, visible_routes
from skill_operator.calls.stages.cache import ResultCache
from skill_operator.calls.stages.choose import Choice, choose
from skill_operator.calls.stages.confirm import ask_for_confirmation, lacks_confirmation
from skill_operator.calls.stages.fallback import with_fallback
from skill_operator.calls.stages.identify import Authenticator, identify
from skill_operator.calls.stages.inherit import inherit
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.calls.stages.workspace import check_workspace
from skill_operator.calls.tracing.export import exporter
from skill_operator.calls.tracing.pending import pending_span
from skill_operator.calls.transfers import Transfers
from skill_operator.storage.workspace import Workspace
from skill_operator.storage.workspaces import Workspaces, owner_of

REQUEST_BYTES = REPLY_BYTES = 128 * 2**20
"""These two budgets, one parsed value and one unpacked bundle bound the memory for calls."""
_T = TypeVar("_T")
_NO_WORKSPACES = Workspaces(None, WorkspaceLimits())


def input_stages(route: Route, call: Call) -> Choice:
    """Runs the stages that need the input, in order, and returns the revision for the call.

    A SkillRun passes them too when it is admitted, since kubectl can create one with no gateway.
    """
    choice = choose(route, call)
    check_workspace(choice, call)
    return choice


class Pipeline:
    def __init__(
        self,
        routes: RouteTable,
        authenticator: Authenticator,
        runner_client: RunnerClient,
        audit: Audit,
        rate_limiter: RateLimiter,
        run_store: RunStore,
        workspaces: Workspaces = _NO_WORKSPACES,
    ) -> None:
        self.routes = routes
        self.workspaces, self.transfers = workspaces, Transfers()
        self.meter = Meter(routes)
        self.auditor = Auditor(audit)
        self._authenticator, self._rate_limiter = authenticator, rate_limiter
        self._requests, self._replies = (
            Budget(REQUEST_BYTES, UNCOUNTED_BYTES),
            Budget(REPLY_BYTES, UNCOUNTED_BYTES),
        )
        self._pods = PodExecutor(routes, runner_client, self.meter, self._replies)
        self._workflows = WorkflowExecutor(routes, self.meter, workspaces, self._call_nested)
        self.runs = RunExecutor(run_store, has_storage=workspaces.enabled)
        self._cache = ResultCache(routes)

    # The stages, in the order in which a call passes them.

    async def admit(
        self, request: CallRequest, action: Action, skill: ObjectKey | None = None
    ) -> Call:
        """Identifies the caller and applies its rate limit. Every request enters here, once.

        A refusal is audited here. The front runs the rest inside `auditor.outcome`.
        """
        record = CallRecord(request.id, action, skill)
        if exporter():
            front = "mcp" if action == Action.MCP else "http"
            record.span = request.span = pending_span(request.headers, front)
        try:
            caller = await identify(self._authenticator, request)
            record.caller = caller.name
            self._rate_limiter.spend(caller.name, record.started)
        except BaseException:
            with self.auditor.refusal(record):
                raise
        return Call(request, caller, record, self._claims(caller.name))

    def _claims(self, holder: str) -> MemoryClaims:
        replies = self._replies
        return MemoryClaims(
            Claim(self._requests, holder), Claim(replies, holder), Claim(replies, holder)
        )

    async def authorise(
        self, call: Call, skill: ObjectKey, as_named: ObjectKey | None = None
    ) -> Route:
        """Returns the skill's route, if the caller may use the skill.

        `as_named` is the shortened name that the caller gave. A refusal must repeat that one, or
        it would tell that the skill exists.
        """
        if call.nested:
            return authorise_nested(self.routes, call, call.nested)
        return await authorise(self._authenticator, self.routes, call, skill, as_named or skill)

    async def _prepare(self, call: Call, route: Route) -> Choice:
        """Runs the input's stages on the skill's current route."""
        # The route may have been replaced while the call waited, for its body or for a pod.
        while route is not self.routes.get(route.key):
            route = await self.authorise(call, route.key)
        choice = input_stages(route, call)
        if choice.target.traits.uses_others and not call.nested:
            await inherit(self._authenticator, self.routes, choice, call)
        if (id := call.request.workspace) is not None:
            seconds = choice.target.revision.longest_call
            await self.open_workspace(call, id, for_seconds=seconds)
            call.memory.transfer.close()
        if lacks_confirmation(choice, call):
            checked = None
            if choice.target.revision.settings.precheck:
                checked = await self._precheck(call, choice)
            raise (checked and checked.failure) or ask_for_confirmation(choice, checked)
        return choice

    async def _precheck(self, call: Call, choice: Choice) -> Reply:
        """Runs the pre-check alone. Before a call that does run, the runner runs it by itself."""
        call.request.precheck_only = True
        try:
            return await self._run(call, choice)
        finally:
            call.request.precheck_only = False

    def _answer(self, call: Call, choice: Choice) -> Awaitable[Reply]:
        """Runs the stages around the executor: the cache, and outside that the fallback."""
        if not choice.target.traits.has_stand_in:
            return self._run(call, choice)
        run, precheck = partial(self._run, call, choice), partial(self._precheck, call, choice)
        cached = partial(self._cache.answer, call, choice, run, precheck)
        return with_fallback(call, choice, cached, self._call_nested)

    async def _run(self, call: Call, choice: Choice) -> Reply:
        traits, request = choice.target.traits, call.request
        executor: Executor = self._workflows if traits.is_workflow else self._pods
        if traits.is_always_a_run or (request.background and not request.precheck_only):
            executor = self.runs
        reply = await executor.execute(call, choice)
        # It is noted here, so that a fallback or a stale result does not hide a crash.
        call.record.crash, call.record.stderr = reply.crash, reply.stderr
        return reply

    async def _once_chosen(
        self, call: Call, route: Route, start: Callable[[Call, Choice], Awaitable[_T]]
    ) -> _T:
        """Prepares a call and starts it.

        This loop is the only place where a revision is chosen again. It repeats if the choice
        became outdated while the call waited for a pod, so that a swap fails no call.
        """
        try:
            while True:
                try:
                    return await start(call, await self._prepare(call, route))
                except OutdatedChoice:
                    continue
        finally:
            if call.attempts.place:
                call.attempts.place.close()

    # The ways to start an authorised call.

    async def invoke(self, call: Call, route: Route) -> bytes:
        """Executes a call, and returns its output as JSON text. Raises its failure, if any."""
        reply = await self.execute(call, route)
        if reply.failure:
            raise reply.failure
        return reply.text

    async def execute(self, call: Call, route: Route) -> Reply:
        """Returns the reply of a call that may have run. Raises the refusal of any other."""
        try:
            reply = await self._once_chosen(call, route, self._answer)
        except Failure:
            if call.attempts.lost:
                # The refusal would say that nothing ran, but an earlier try may have.
                return call.attempts.lost[-1]
            raise
        call.record.crashed = reply.crashed
        if call.record.cache == CacheUse.COALESCED:
            call.record.crash = reply.crash
        return reply

    async def submit(self, call: Call, route: Route) -> Run:
        """Prepares a `background` call and makes a run of it, without waiting for the result."""
        return await self._once_chosen(call, route, self.runs.submit)

    # Nested calls. They are cancelled with the task that makes them, and end by their deadline.

    def admit_nested(self, nested: NestedRequest) -> Call:
        """Makes the context of a nested call, which has its parent's caller and no rate limit."""
        parent = nested.parent
        trace = {name: value for name, value in parent.headers.items() if name != "X-Request-Id"}
        request = CallRequest(trace, confirmed=parent.confirmed, workspace=parent.workspace)
        record = CallRecord(request.id, caller=parent.caller, parent=parent)
        record.span = request.span = pending_span(trace, "nested", nested.step)
        # Each level has a share of its own, so that waiting parents cannot use up their children's.
        memory = self._claims(f"{parent.caller}/{len(parent.nesting.ancestors)}")
        return Call(request, Caller(parent.caller), record, memory, nested=nested)

    async def execute_nested(self, call: Call) -> Reply:
        assert call.nested
        deadline, route = call.nested.deadline, authorise_nested(self.routes, call, call.nested)
        if call.nested.parent.is_temporary and not self.workspaces.enabled:
            call.request.workspace = None
        executing = asyncio.create_task(self.execute(call, route))
        try:
            await asyncio.wait([executing], timeout=deadline and deadline - time.time())
            if executing.done():
                return executing.result()
        finally:
            if not executing.done():
                with contextlib.suppress(Failure):  # A run also ends by its deadline.
                    await self.runs.stop(executing, call)
                await asyncio.gather(executing, return_exceptions=True)
        return Reply(0, failure=Failure(ErrorKind.TIMEOUT, "its parent's time ran out"))

    async def _call_nested(self, nested: NestedRequest, input: object) -> Reply:
        with contextlib.closing(self.admit_nested(nested)) as call:
            call.request.input = input
            with self.auditor.refusal(call.record):
                reply = await self.execute_nested(call)
            self.auditor.write(call.record, reply.outcome)
            return reply

    async def open_workspace(
        self, call: Call, id: str, moving: int = 0, *, for_seconds: float = 0
    ) -> Workspace:
        """Returns the caller's workspace, once there is room to move this many of its bytes."""
        call.memory.transfer.close()
        call.memory.transfer = self.transfers.claim(owner_of(call.caller.name))
        await self.transfers.reserve(call.memory.transfer, moving)
        create = bool(call.nested and call.nested.parent.is_temporary)
        workspace = await self.workspaces.open(
            call.caller.name, id, for_seconds=for_seconds, create=create
        )
        call.record.workspace = id
        return workspace

    # For requests that only read.

    async def visible(
        self, call: Call, namespace: str | None = None, *, idle_too: bool = False
    ) -> list[Route]:
        """Returns the routes of the skills that the caller could call now, or once they serve."""
        return await visible_routes(
            self._authenticator, self.routes, call.caller, namespace, idle_too=idle_too
        )

    async def identify_again(self, call: Call) -> None:
        """Checks the token of a stream that stays open, since a token can expire or be revoked."""
        call.caller = await identify(self._authenticator, call.request)
