"""Lets only one runner at a time start calls, for a skill with `concurrency: false`.

Such runners start sealed. One is unsealed only after all others are sealed and idle, or gone, so
nothing has to be remembered across a restart of the driver.
"""

import asyncio
from collections.abc import Callable

from skill_operator.base.errors import Failure
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient

_RETRY_SECONDS = 0.1


class ExclusiveLock:
    def __init__(self, runner_client: RunnerClient, wake: Callable[[], object]) -> None:
        self._runner_client, self._wake = runner_client, wake
        self._holder: str | None = None
        self._task: asyncio.Task[None] | None = None

    def pass_to(self, wanted: list[Runner], runners: list[Runner]) -> None:
        """Starts one attempt to give one of `wanted` the lock, and calls `wake` when it is over.

        It runs in the background, because a runner may take seconds to answer. Attempts never
        overlap, or two runners could be unsealed at once.
        """
        wanted = [runner for runner in wanted if runner.revision.settings.exclusive]
        if not wanted or any(runner.id == self._holder for runner in wanted):
            return
        if not self._task or self._task.done():
            self._holder = None
            self._task = asyncio.create_task(self._attempt(wanted[0], runners))

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _attempt(self, chosen: Runner, runners: list[Runner]) -> None:
        if not await self._hand_over(chosen, runners):
            await asyncio.sleep(_RETRY_SECONDS)
        self._wake()

    async def _hand_over(self, chosen: Runner, runners: list[Runner]) -> bool:
        others = [r for r in runners if r.revision.settings.exclusive and r.id != chosen.id]
        if not all(await asyncio.gather(*map(self._seal, others))):
            return False
        try:
            await self._runner_client.unseal(chosen)
        except (NotStarted, Failure):
            return False
        self._holder = chosen.id
        return True

    async def _seal(self, runner: Runner) -> bool:
        """Seals a runner. Returns True if it is known to run no call."""
        try:
            return await self._runner_client.seal(runner)
        except NotStarted as refusal:
            return refusal.absent
        except Failure:
            return False
