"""Carries out a run in the background, and collects its progress and its reply."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from skill_operator.api.run import SkillRunSpec, SkillRunStatus, StoredEvent
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import NotStarted, Progress, Runner, RunnerClient
from skill_operator.calls.validation import validate
from skill_operator.driver.runs import call_options, forwarded_headers
from skill_operator.runs.status import with_progress

_RETRY_SECONDS = 0.03


class RunCall:
    """The call of a Job's runner, or the steps of a workflow, which has no runner."""

    def __init__(
        self, run_uid: str, status: SkillRunStatus, on_change: Callable[[], object]
    ) -> None:
        self.run_uid = run_uid
        self.runner: Runner | None = None
        self.status = status
        """The run's status with all progress so far, whether that is stored yet or not."""
        self.progress_written_at = 0.0
        self._on_change = on_change
        self._just_connected = False

    def start(self, work: Callable[[Progress], Coroutine[None, None, Reply]]) -> None:
        self.task = asyncio.create_task(work(self._add_progress))
        self.task.add_done_callback(lambda _: self._on_change())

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

    def call_runner(
        self,
        runner_client: RunnerClient,
        runner: Runner,
        key: ObjectKey,
        spec: SkillRunSpec,
        *,
        log_stderr: bool,
    ) -> None:
        """Sends the call until the runner answers.

        That is safe, even from another controller: a Job's runner executes its call once, and keeps
        the result until it is acknowledged.
        """
        self.runner, target = runner, Target(runner.revision)
        headers = forwarded_headers(spec, key)
        options = call_options(spec, runner.revision, key, log_stderr=log_stderr)
        try:
            input: object = validate(target, spec.value)
        except Failure:
            input = spec.value  # The client gives the refusal as the reply.

        async def call(progress: Progress) -> Reply:
            while True:
                self._just_connected = True
                try:
                    return await runner_client.call(
                        target, runner.address, input, headers, progress, **options
                    )
                except (NotStarted, Failure):
                    # The runner may not listen yet. Only the pod's status can say that it is gone.
                    await asyncio.sleep(_RETRY_SECONDS)

        self.start(call)

    def _add_progress(self, name: str, data: Any) -> None:
        # The runner repeats its latest event to each new connection.
        status = with_progress(self.status, name, data)
        last, new = self.status.progress, status.events[-1]
        is_repeat = self._just_connected and last and _same(last, new)
        self._just_connected = False
        if not is_repeat:
            self.status = status
            self._on_change()


def _same(last: StoredEvent, new: StoredEvent) -> bool:
    """Compares two events. One that an earlier release stored has no exact text."""
    is_same_data = last.data_text == new.data_text if last.data_text else last.data == new.data
    return last.event == new.event and is_same_data
