"""Runs one skill in one runner with no gateway, for `skillctl run` and `skillctl test`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import Progress, Runner, RunnerClient
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.transfers import Transfers
from skill_operator.contract.bundle import pack
from skill_operator.contract.definition import Definition, Mocks
from skill_operator.driver.checks import describe_problems
from skill_operator.local.mounts import Mounts
from skill_operator.local.processes import RunnerProcess, local_revision
from skill_operator.storage.workspaces import owner_of


class StandaloneRunner:
    def __init__(
        self, runner_client: RunnerClient, runner: Runner, missing_packages: list[str]
    ) -> None:
        self.missing_packages = missing_packages
        self._runner_client, self.runner = runner_client, runner
        self._target = Target(runner.revision)

    async def call(
        self,
        input: object,
        progress: Progress | None = None,
        workspace: str | None = None,
        mocks: Mocks | None = None,
    ) -> Reply:
        """Calls the skill, perhaps in a workspace. The reply holds its logs, and any failure."""
        headers = {"X-Skill-Logs": "1"}
        try:
            async with self._access_to(workspace) as ticket:
                return await self._runner_client.call(
                    self._target,
                    self.runner.address,
                    input,
                    headers,
                    progress,
                    ticket=ticket,
                    mocks=mocks,
                )
        except Failure as lost:
            return Reply(0, failure=lost)

    @contextlib.asynccontextmanager
    async def _access_to(self, workspace: str | None) -> AsyncIterator[Ticket | None]:
        """Lets the runner fetch and save a workspace, with the ticket that this yields."""
        if not workspace:
            yield None
            return
        # These bring in the HTTP server, which is slow to import.
        from skill_operator.local.access import LocalUser
        from skill_operator.local.storage import local_workspaces, serving_runners

        workspaces, user = local_workspaces(), await LocalUser(None).identify(None)
        await workspaces.open(user.name, workspace, for_seconds=self.runner.revision.longest_call)
        async with serving_runners(workspaces, Transfers(), self._runner_client):
            yield Ticket(owner_of(user.name), workspace)


@contextlib.asynccontextmanager
async def start_standalone(
    definition: Definition, mounts: Mounts
) -> AsyncIterator[StandaloneRunner]:
    """Starts a runner, and stops it on leaving. Raises `crashed` if the skill cannot start."""
    changed = asyncio.Event()
    revision = local_revision(definition.contract.name, definition.digest[:10], definition)
    async with contextlib.aclosing(RunnerClient(os.urandom(32))) as runner_client:
        process = RunnerProcess(
            revision, pack(definition.files, limit=None), runner_client, mounts, changed.set
        )
        try:
            await changed.wait()
            runner = process.runner
            if not runner:
                message = process.fault.message if process.fault else "no runner"
                raise Failure(ErrorKind.CRASHED, message)
            check = await runner_client.check(runner)
            if problem := describe_problems(runner, check.problems):
                raise Failure(ErrorKind.CRASHED, problem)
            await runner_client.unseal(runner)
            yield StandaloneRunner(runner_client, runner, process.missing_packages)
        finally:
            process.task.cancel()
            await asyncio.wait([process.task])
