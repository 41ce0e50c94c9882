"""Makes the one call of a Job's runner in the background, and collects its progress and reply."""

import asyncio
from collections.abc import Callable
from typing import Any

from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient
from skill_operator.calls.validation import validate
from skill_operator.driver.runs import forwarded_headers, ticket_for
from skill_operator.runs.status import with_progress

_RETRY_SECONDS = 0.03


class RunCall:
    """Sends the call until the runner answers.

    That is safe, even from another controller: a Job's runner executes its call once, and keeps
    the result until it is acknowledged.
    """

    def __init__(
        self,
        run_uid: str,
        runner_client: RunnerClient,
        runner: Runner,
        spec: SkillRunSpec,
        status: SkillRunStatus,
        on_change: Callable[[], object],
    ) -> None:
        self.run_uid = run_uid
        self.runner = runner
        self.status = status
        """The run's status with all progress so far, whether that is stored yet or not."""
        self.progress_written_at = 0.0
        self._runner_client = runner_client
        self._on_change = on_change
        self._just_connected = False
        self.task = asyncio.create_task(self._call(spec))
        self.task.add_done_callback(lambda _: on_change())

    @property
    def answered(self) -> bool:
        return self.task.done() and not self.task.cancelled() and not self.task.exception()

    @property
    def reply(self) -> Reply | None:
        """The runner's answer, a failure if that could not be read, or None until then."""
        if not self.task.done():
            return None
        if error := self.task.exception():
            message = f"the result cannot be read: {error!r}"
            return Reply(0, failure=Failure(ErrorKind.LOST, message))
        return self.task.result()

    async def _call(self, spec: SkillRunSpec) -> Reply:
        target, headers = Target(self.runner.revision), forwarded_headers(spec)
        ticket = ticket_for(spec)
        try:
            input = validate(target, spec.value)
        except Failure as failure:
            return Reply(0, failure=failure)
        del spec  # Its parsed input takes far more memory than the text, and the call may be long.
        while True:
            self._just_connected = True
            try:
                return await self._runner_client.call(
                    target,
                    self.runner.address,
                    input,
                    headers,
                    self._add_progress,
                    for_run=True,
                    ticket=ticket,
                )
            except (NotStarted, Failure):
                # The runner may not listen yet. Only the pod's status can say that it is gone.
                await asyncio.sleep(_RETRY_SECONDS)

    def _add_progress(self, name: str, data: Any) -> None:
        # The runner repeats its latest event to each new connection.
        last = self.status.progress
        is_repeat = self._just_connected and last and (last.event, last.data) == (name, data)
        self._just_connected = False
        if not is_repeat:
            self.status = with_progress(self.status, name, data)
            self._on_change()
