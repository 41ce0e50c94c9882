"""The part of driving one skill's rollout that talks to its runners. Both drivers use this."""

from collections.abc import Callable
from dataclasses import replace

from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.driver.checks import BackgroundCheck
from skill_operator.driver.exclusive_lock import ExclusiveLock
from skill_operator.driver.syntax import ReadFiles
from skill_operator.rollout.model import Actions, ObservedRevision, State


class Supervisor:
    def __init__(
        self, runner_client: RunnerClient, wake: Callable[[], object], read_files: ReadFiles
    ) -> None:
        self._check, self._lock = (
            BackgroundCheck(runner_client, wake, read_files),
            ExclusiveLock(runner_client, wake),
        )

    def inform(self, seen: ObservedRevision) -> ObservedRevision:
        return replace(seen, verdict=self._check.verdict(seen.revision.name))

    async def act(self, state: State, actions: Actions, runners: list[Runner]) -> float | None:
        """Returns the seconds after which the skill needs another step, and waits for no runner."""
        # A dormant revision belongs to a deleted Skill, so new content is a first revision.
        stable = None if state.dormant else state.stable
        self._check.pursue(actions.verify, runners, stable, proven=actions.verify in state.history)
        serving = [r for r in runners if r.ready and r.revision.name == state.stable]
        due = [runner for runner in runners if runner.due]
        self._lock.pass_to(due or self._check.waiting or serving, runners)
        return 1 if actions.look_again else None

    def close(self) -> None:
        self._check.pursue(None, [])
        self._lock.close()
