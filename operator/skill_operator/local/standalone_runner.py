"""One runner for one skill, with no gateway: for `skillctl run` and `skillctl test`."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import Progress, Runner, RunnerClient, read_reply
from skill_operator.calls.stages.choose import checked_input
from skill_operator.contract.bundle import pack
from skill_operator.contract.definition import Definition
from skill_operator.driver.checks import problems
from skill_operator.local.mounts import Mounts
from skill_operator.local.processes import RunnerProcess, local_revision


@dataclass
class StandaloneRunner:
    runner_client: RunnerClient
    runner: Runner

    @cached_property
    def _target(self) -> Target:
        return Target(self.runner.revision)

    async def call(self, input: object, progress: Progress | None = None) -> Reply:
        revision, address = self.runner.revision, self.runner.address
        try:
            body = checked_input(self._target, input)
            line = await self.runner_client.call(
                revision, address, body, {"X-Skill-Logs": "1"}, progress
            )
        except Failure as failure:
            return Reply(0, failure=failure)
        return read_reply(line, revision, self._target.checker)


@contextlib.asynccontextmanager
async def start_standalone(
    definition: Definition, mounts: Mounts
) -> AsyncIterator[StandaloneRunner]:
    """Raises the Failure `crashed` if the skill cannot start."""
    changed = asyncio.Event()
    revision = local_revision(definition.contract.name, definition.digest[:10], definition)
    async with contextlib.aclosing(RunnerClient(os.urandom(32))) as runner_client:
        process = RunnerProcess(
            revision, pack(definition.files, limit=None), runner_client, mounts, changed.set
        )
        try:
            await changed.wait()
            if not (runner := process.runner):
                raise Failure(
                    ErrorKind.CRASHED, process.fault.message if process.fault else "no runner"
                )
            if faults := problems(runner, await runner_client.ask(runner, "check")):
                raise Failure(ErrorKind.CRASHED, "\n".join(faults))
            await runner_client.ask(runner, "unseal")
            yield StandaloneRunner(runner_client, runner)
        finally:
            process.task.cancel()
            await asyncio.wait([process.task])
