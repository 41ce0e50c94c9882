"""Takes each request of each front through the stages, in order, and a call on to its executor.

A front calls `admit` once for a request, and `authorise` if the request names a skill. For a call
it then reads the input, and calls `invoke` or `submit`. Each stage is a module in `stages/`, and
refuses by raising a Failure. Each executor is a module in `executors/`.
"""

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.audit import Audit, Auditor
from skill_operator.calls.budget import UNCOUNTED_BYTES, Budget, Claim
from skill_operator.calls.context import Action, Call, CallRecord, CallRequest, MemoryClaims
from skill_operator.calls.executors.interface import Executor, OutdatedChoice
from skill_operator.calls.executors.pods import PodExecutor
from skill_operator.calls.executors.runs import RunExecutor
from skill_operator.calls.meter import Meter
from skill_operator.calls.routes import Route, RouteTable
from skill_operator.calls.run_stores.interface import Run, RunStore
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.authorise import authorise, visible_routes
from skill_operator.calls.stages.choose import Choice, choose
from skill_operator.calls.stages.confirm import confirm
from skill_operator.calls.stages.identify import Authenticator, identify
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.calls.stages.workspace import check_workspace
from skill_operator.calls.transfers import Transfers
from skill_operator.storage.workspace import Workspace
from skill_operator.storage.workspaces import Workspaces, owner_of

REQUEST_BYTES = REPLY_BYTES = 128 * 2**20
"""These two budgets, one parsed value and one unpacked bundle bound the memory for calls."""
_NO_WORKSPACES = Workspaces(None, WorkspaceLimits())


def input_stages(route: Route, call: Call) -> Choice:
    """Runs the stages that need the input, in order, and returns the revision for the call.

    A SkillRun passes them too when it is admitted, since kubectl can create one with no gateway.
    """
    choice = choose(route, call)
    check_workspace(choice, call)
    confirm(choice, call)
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
        self.runs = RunExecutor(run_store, has_storage=workspaces.enabled)

    # The stages, in the order in which a call passes them.

    async def admit(
        self, request: CallRequest, action: Action, skill: ObjectKey | None = None
    ) -> Call:
        """Identifies the caller and applies its rate limit. Every request enters here, once.

        A refusal is audited here. The front runs the rest inside `auditor.outcome`.
        """
        record = CallRecord(request.id, action, skill)
        with self.auditor.refusal(record):
            caller = await identify(self._authenticator, request)
            record.caller = caller.name
            self._rate_limiter.spend(caller.name, record.started)
        memory = MemoryClaims(
            input=Claim(self._requests, caller.name),
            reply=Claim(self._replies, caller.name),
            progress=Claim(self._replies, caller.name),
        )
        return Call(request, caller, record, memory)

    async def authorise(
        self, call: Call, skill: ObjectKey, as_named: ObjectKey | None = None
    ) -> Route:
        """Returns the skill's route, if the caller may use the skill.

        `as_named` is the shortened name that the caller gave. A refusal must repeat that one, or
        it would tell that the skill exists.
        """
        return await authorise(self._authenticator, self.routes, call, skill, as_named or skill)

    async def _prepare(self, call: Call, route: Route) -> Choice:
        """Runs the input's stages on the skill's current route."""
        # The route may have been replaced while the call waited, for its body or for a pod.
        while route is not self.routes.get(route.key):
            route = await self.authorise(call, route.key)
        choice = input_stages(route, call)
        if (id := call.request.workspace) is not None:
            seconds = choice.target.revision.longest_call
            await self.open_workspace(call, id, for_seconds=seconds)
            call.memory.transfer.close()
        return choice

    def _executor_for(self, call: Call, choice: Choice) -> Executor:
        if call.request.background or choice.target.revision.mode == "job":
            return self.runs
        return self._pods

    # The ways to start an authorised call.

    async def invoke(self, call: Call, route: Route) -> bytes:
        """Executes a call, and returns its output as JSON text. Raises its failure, if any."""
        reply = await self.execute(call, route)
        if reply.failure:
            raise reply.failure
        return reply.text

    async def execute(self, call: Call, route: Route) -> Reply:
        """Prepares a call and gives it to its executor.

        This loop is the only place where a revision is chosen again. It repeats if the choice
        became outdated while the call waited for a pod, so that a swap fails no call.
        """
        try:
            while True:
                choice = await self._prepare(call, route)
                try:
                    reply = await self._executor_for(call, choice).execute(call, choice)
                except OutdatedChoice:
                    route = choice.route
                else:
                    call.record.crashed = reply.crashed
                    return reply
        except Failure:
            if call.attempts.lost:
                # The refusal would say that nothing ran, but an earlier try may have.
                return call.attempts.lost[-1]
            raise
        finally:
            if call.attempts.place:
                call.attempts.place.close()

    async def submit(self, call: Call, route: Route) -> Run:
        """Prepares a `background` call and makes a run of it, without waiting for the result."""
        return await self.runs.submit(call, await self._prepare(call, route))

    async def open_workspace(
        self, call: Call, id: str, moving: int = 0, *, for_seconds: float = 0
    ) -> Workspace:
        """Returns the caller's workspace, once there is room to move this many of its bytes."""
        call.memory.transfer.close()
        call.memory.transfer = self.transfers.claim(owner_of(call.caller.name))
        await self.transfers.reserve(call.memory.transfer, moving)
        workspace = await self.workspaces.open(call.caller.name, id, for_seconds=for_seconds)
        call.record.workspace = id
        return workspace

    # For requests that only read.

    async def visible(self, call: Call, namespace: str | None = None) -> list[Route]:
        """Returns the routes of the skills that the caller could call now."""
        return await visible_routes(self._authenticator, self.routes, call.caller, namespace)

    async def identify_again(self, call: Call) -> None:
        """Checks the token of a stream that stays open, since a token can expire or be revoked."""
        call.caller = await identify(self._authenticator, call.request)
