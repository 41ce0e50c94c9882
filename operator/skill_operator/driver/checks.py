"""Checks a revision on one of its own runners, before it takes calls. Both drivers use this."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient, read_reply
from skill_operator.contract import exact_json
from skill_operator.contract.definition import Example
from skill_operator.contract.schema import Checker, Mismatch
from skill_operator.driver.syntax import ReadFiles, new_syntax_errors
from skill_operator.rollout.model import Verdict
from skill_operator.rollout.status import runs_examples

log = logging.getLogger(__name__)


def example_problem(example: Example, reply: Reply, *, quote: bool = True) -> str | None:
    """Why the example failed, if it did. Without `quote`, nothing that the skill said is told."""
    failure = reply.failure
    if not failure:
        return example.error and f"the example must fail with {example.error}, but it succeeded"
    if example.error and (failure.code == example.error or failure.kind == ErrorKind.INVALID_INPUT):
        return None
    expected = f"must fail with {example.error}, but" if example.error else "must succeed, but"
    said = f" ({failure.code}): {failure.message}" if quote else "; `skillctl test` shows why"
    return f"the example {expected} gave {failure.kind}{said}"


async def run_example(
    runner_client: RunnerClient, runner: Runner, checker: Checker, example: Example
) -> Reply:
    try:
        body = exact_json.dumps(checker.input(example.input), spaced=True)
    except Mismatch as mismatch:
        return Reply(0, failure=Failure(ErrorKind.INVALID_INPUT, str(mismatch)))
    while True:
        try:
            line = await runner_client.call(runner.revision, runner.address, body)
        except NotStarted:
            await asyncio.sleep(0.02)
        else:
            return read_reply(line, runner.revision, checker)


def problems(runner: Runner, found: dict[str, Any]) -> list[str]:
    """What a runner's answer to `check` holds against its revision."""
    document = runner.revision.contract.document
    return [
        f"{fault['file'] or document}:{fault['line'] or 1}: {fault['message']}"
        for fault in found["problems"]
    ]


async def verify(
    runner_client: RunnerClient,
    runner: Runner,
    read_files: ReadFiles,
    stable: str | None,
    *,
    proven: bool,
) -> Verdict:
    """A revision that was stable before needs only to start."""
    found = await runner_client.ask(runner, "check")
    faults = problems(runner, found)
    # A runner of the first release cannot parse a file on request.
    if stable and found.get("parses") and not proven and not faults:
        errors = await new_syntax_errors(runner_client, runner, read_files, stable)
        faults = problems(runner, {"problems": errors})
    if runs_examples(runner.revision) and not proven and not faults:
        checker = Checker(runner.revision.contract)
        for example in runner.revision.contract.examples:
            reply = await run_example(runner_client, runner, checker, example)
            # The verdict goes into an Event, and this skill may have seen Secrets or real data.
            if fault := example_problem(
                example, reply, quote=not runner.revision.settings.has_effects
            ):
                faults.append(f"{example.file}:{example.line}: {fault}")
                break
    return Verdict("\n".join(faults) or None, found["unenforced"])


class BackgroundCheck:
    """The check that one skill has under way. It never holds up the driver."""

    def __init__(
        self, runner_client: RunnerClient, done: Callable[[], object], read_files: ReadFiles
    ) -> None:
        self._runner_client, self._done, self._read_files = runner_client, done, read_files
        self._runner: Runner | None = None
        self._task: asyncio.Task[None] | None = None
        self._verdict: Verdict | None = None

    def verdict(self, revision: str) -> Verdict | None:
        return self._verdict if self._runner and self._runner.revision.name == revision else None

    @property
    def waiting(self) -> list[Runner]:
        """The runner that is being checked, if one is."""
        return [self._runner] if self._runner and not self._verdict else []

    def pursue(
        self,
        revision: str | None,
        runners: list[Runner],
        stable: str | None = None,
        *,
        proven: bool = False,
    ) -> None:
        """Checks this revision as soon as it has a ready runner, and drops any other check."""
        ready = [runner for runner in runners if runner.ready and runner.revision.name == revision]
        if self._runner in ready or (revision and self.verdict(revision)):
            return
        if self._task:
            self._task.cancel()
        self._runner, self._task, self._verdict = None, None, None
        if ready:
            self._runner = runner = ready[0]
            self._task = asyncio.create_task(self._run(runner, stable, proven))

    async def _run(self, runner: Runner, stable: str | None, proven: bool) -> None:
        losses = 0
        while not self._verdict:
            try:
                self._verdict = await verify(
                    self._runner_client, runner, self._read_files, stable, proven=proven
                )
            except NotStarted:
                await asyncio.sleep(0.02)
            except Failure as lost:
                # If the pod was deleted, the driver moves the check to another meanwhile.
                await asyncio.sleep(2)
                if (losses := losses + 1) == 2:
                    self._verdict = Verdict(
                        f"{runner.revision.contract.document}:1: {lost.message}"
                    )
            except Exception:  # such as an API server that cannot give the files just now
                log.exception("the check of %s failed, and starts again", runner.revision.name)
                await asyncio.sleep(2)
        self._done()
