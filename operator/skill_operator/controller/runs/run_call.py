"""The controller's connection to the one call of a Job's runner."""

import asyncio
from collections.abc import Callable
from typing import Any

from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.context import CallRequest
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import (
    NotStarted,
    Runner,
    RunnerClient,
)
from skill_operator.calls.validation import validate
from skill_operator.runs.status import with_progress


class RunCall:
    """Asking again is safe: the runner runs its call once, and keeps the result."""

    def __init__(
        self,
        uid: str,
        runner_client: RunnerClient,
        runner: Runner,
        spec: SkillRunSpec,
        status: SkillRunStatus,
        changed: Callable[[], object],
    ) -> None:
        self._runner_client, self._changed, self._replayed = runner_client, changed, False
        self.runner, self.status = runner, status
        self.uid, self.written = uid, 0.0
        self.reply: Reply | None = None
        self._target, input = Target(runner.revision), None
        try:
            input = validate(self._target, spec.value)  # Once, since the call is asked for often.
        except Failure as failure:
            self.reply = Reply(0, failure=failure)
        headers = spec.origin.headers if spec.origin else {}
        context = CallRequest(
            {name.lower(): value for name, value in headers.items()}
        ).forwarded_headers
        self.task = asyncio.create_task(self._await_reply(input, context))
        self.task.add_done_callback(lambda _: changed())

    def _progress(self, name: str, data: Any) -> None:
        last, replayed, self._replayed = self.status.progress, self._replayed, False
        if not (replayed and last and (last.event, last.data) == (name, data)):
            self.status = with_progress(self.status, name, data)
            self._changed()

    async def _await_reply(self, input: object, context: dict[str, str]) -> None:
        while not self.reply:
            self._replayed = True
            try:
                self.reply = await self._runner_client.call(
                    self._target, self.runner.address, input, context, self._progress, for_run=True
                )
            except (NotStarted, Failure):
                # Only the pod's status can say that this is the end.
                await asyncio.sleep(0.03)
