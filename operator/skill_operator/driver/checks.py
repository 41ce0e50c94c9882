"""Checks a new revision on one of its own runners, before the revision takes calls."""

import asyncio
import logging
from collections.abc import Callable

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient
from skill_operator.calls.runner_replies import RunnerCheck, RunnerProblem
from skill_operator.contract.definition import Example
from skill_operator.driver.direct_calls import call_directly
from skill_operator.driver.syntax import ReadFiles, new_syntax_errors
from skill_operator.rollout.model import Verdict
from skill_operator.rollout.status import examples_to_run

log = logging.getLogger(__name__)

_NOT_STARTED_SECONDS = 0.02
"""The pause before another try, when a runner does not listen yet or is still sealed."""
_RETRY_SECONDS = 2
_CALLER = "system:skill-operator:check"
"""The caller of the nested calls that an example makes."""
_MAX_LOSSES = 2
"""A revision fails its check once its runner has gone away this many times."""


async def verify(
    runner_client: RunnerClient,
    runner: Runner,
    read_files: ReadFiles,
    stable: str | None,
    *,
    was_stable: bool,
) -> Verdict:
    """Checks that the revision starts, that its changed scripts parse and that its examples pass.

    A revision that was stable before needs only to start.
    """
    check = RunnerCheck([], [], can_parse=False, can_mock=True)
    if runner.revision.has_pods:
        check = await runner_client.check(runner)
    problem = describe_problems(runner, check.problems)
    if problem or was_stable:
        return Verdict(problem, check.unenforced)
    if stable and check.can_parse:
        errors = await new_syntax_errors(runner_client, runner, read_files, stable)
        problem = describe_problems(runner, errors)
    if not problem:
        examples = examples_to_run(runner.revision, can_mock=check.can_mock)
        problem = await _first_failed_example(runner_client, runner, examples)
    return Verdict(problem, check.unenforced)


def describe_problems(runner: Runner, problems: list[RunnerProblem]) -> str | None:
    """Returns a line of the form `file:line: message` for each problem, or None for no problem."""
    if not problems:
        return None
    document = runner.revision.contract.document
    return "\n".join(f"{p.file or document}:{p.line or 1}: {p.message}" for p in problems)


def example_problem(example: Example, reply: Reply, *, quote: bool = True) -> str | None:
    """Says why an example failed, or returns None. Only with `quote` is the skill's text shown."""
    failure = reply.failure
    if not failure:
        if example.error:
            return f"the example must fail with {example.error}, but it succeeded"
        return None
    if example.error and (failure.code == example.error or failure.kind == ErrorKind.INVALID_INPUT):
        return None
    expected = f"must fail with {example.error}, but" if example.error else "must succeed, but"
    reason = f" ({failure.code}): {failure.message}" if quote else "; `skillctl test` shows why"
    return f"the example {expected} gave {failure.kind}{reason}"


async def _first_failed_example(
    runner_client: RunnerClient, runner: Runner, examples: list[Example]
) -> str | None:
    target, settings = Target(runner.revision), runner.revision.settings

    async def call_when_ready(example: Example) -> Reply:
        while True:
            try:
                return await call_directly(
                    runner_client, runner, target, example.input, _CALLER, mocks=example.mocks
                )
            except NotStarted:
                await asyncio.sleep(_NOT_STARTED_SECONDS)

    # The verdict goes into an Event, and a skill with effects may have seen Secrets or real data.
    holds_data = settings.permissions.volumes or settings.permissions.secrets or settings.has_token
    reaches_others = settings.has_network or settings.has_api
    for example in examples:
        quote = not holds_data and (example.mocks is not None or not reaches_others)
        reply = await call_when_ready(example)
        if problem := example_problem(example, reply, quote=quote):
            return f"{example.file}:{example.line}: {problem}"
    return None


class BackgroundCheck:
    """Runs one skill's current check in a task, so that the driver never waits for it."""

    def __init__(
        self, runner_client: RunnerClient, on_done: Callable[[], object], read_files: ReadFiles
    ) -> None:
        self._runner_client, self._on_done, self._read_files = runner_client, on_done, read_files
        self._runner: Runner | None = None
        self._task: asyncio.Task[None] | None = None
        self._verdict: Verdict | None = None

    def verdict(self, revision: str) -> Verdict | None:
        """Returns the result of this revision's check, or None if it has none yet."""
        if self._runner and self._runner.revision.name == revision:
            return self._verdict
        return None

    @property
    def runner_in_use(self) -> Runner | None:
        """The runner on which a check is under way."""
        return None if self._verdict else self._runner

    def ensure(
        self, revision: str | None, runners: list[Runner], stable: str | None, *, was_stable: bool
    ) -> None:
        """Checks this revision as soon as it has a ready runner, and drops any other check."""
        ready = [runner for runner in runners if runner.ready and runner.revision.name == revision]
        if self._runner in ready or (revision and self.verdict(revision)):
            return
        self.cancel()
        if ready:
            self._runner = ready[0]
            self._task = asyncio.create_task(self._run(ready[0], stable, was_stable))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._runner, self._task, self._verdict = None, None, None

    async def _run(self, runner: Runner, stable: str | None, was_stable: bool) -> None:
        losses = 0
        while not self._verdict:
            try:
                self._verdict = await verify(
                    self._runner_client, runner, self._read_files, stable, was_stable=was_stable
                )
            except NotStarted:
                await asyncio.sleep(_NOT_STARTED_SECONDS)
            except Failure as lost:
                # If the pod was deleted, the driver moves the check to another during this pause.
                await asyncio.sleep(_RETRY_SECONDS)
                losses += 1
                if losses == _MAX_LOSSES:
                    document = runner.revision.contract.document
                    self._verdict = Verdict(f"{document}:1: {lost.message}")
            except Exception:  # The API server may be unable to give the files just now.
                log.exception("the check of %s failed, and starts again", runner.revision.name)
                await asyncio.sleep(_RETRY_SECONDS)
        self._on_done()
