"""Does the part of one skill's rollout that talks to its runners: checks and the exclusive lock.

The controller and `serve` each keep one Supervisor for each skill.
"""

from collections.abc import Callable
from dataclasses import replace

from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.driver.checks import BackgroundCheck
from skill_operator.driver.direct_calls import workflow_runner
from skill_operator.driver.exclusive_lock import ExclusiveLock
from skill_operator.driver.syntax import ReadFiles
from skill_operator.rollout.model import Actions, Observed, ObservedRevision
from skill_operator.rollout.state import State


class Supervisor:
    def __init__(
        self, runner_client: RunnerClient, wake: Callable[[], object], read_files: ReadFiles
    ) -> None:
        """`wake` is called when background work has ended, and the skill needs another step."""
        self._check = BackgroundCheck(runner_client, wake, read_files)
        self._lock = ExclusiveLock(runner_client, wake)

    def with_verdict(self, observed: ObservedRevision) -> ObservedRevision:
        """Adds the result of the revision's check to what the driver has observed."""
        return replace(observed, verdict=self._check.verdict(observed.revision.name))

    def act(
        self, state: State, actions: Actions, observed: Observed, runners: list[Runner]
    ) -> float | None:
        """Starts the work that a step asks for. Returns the seconds until the next step, if any."""
        # A dormant revision belongs to a deleted Skill, so new content is a first revision.
        stable = None if state.dormant else state.stable
        was_stable = actions.verify in state.history
        checked = observed.revision(actions.verify)
        is_workflow = checked and checked.revision.contract.workflow
        candidates = [workflow_runner(checked.revision)] if checked and is_workflow else runners
        self._check.ensure(actions.verify, candidates, stable, was_stable=was_stable)
        self._lock.pass_to(self._next_to_run(state, runners), runners)
        return 1 if actions.requeue else None

    def close(self) -> None:
        self._check.cancel()
        self._lock.close()

    def _next_to_run(self, state: State, runners: list[Runner]) -> list[Runner]:
        """Returns the runners that need the exclusive lock most: a run's, a check's or stable's."""
        if starting := [runner for runner in runners if runner.has_run_to_start]:
            return starting
        if self._check.runner_in_use and self._check.runner_in_use.address:
            return [self._check.runner_in_use]
        return [r for r in runners if r.ready and r.revision.name == state.stable]
