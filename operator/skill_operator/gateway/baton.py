"""The right to run, for a skill with `concurrency: false`. Both drivers use this.

Such runners start sealed. One is unsealed only after all others are sealed and idle, or gone, so
nothing has to be remembered across a restart of the driver.
"""

import asyncio

from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Link, NotStarted, Runner


class Baton:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._holder: str | None = None

    async def pass_to(self, wanted: list[Runner], runners: list[Runner]) -> bool:
        """Has one of `wanted` hold the right. False means not yet: call again soon."""
        wanted = [runner for runner in wanted if runner.revision.settings.exclusive]
        if not wanted or any(runner.id == self._holder for runner in wanted):
            return True
        self._holder, heir = None, wanted[0]
        others = [r for r in runners if r.revision.settings.exclusive and r.id != heir.id]
        if not all(await asyncio.gather(*map(self._quiet, others))):
            return False
        try:
            await self._link.ask(heir, "unseal")
        except (NotStarted, Failure):
            return False
        self._holder = heir.id
        return True

    async def _quiet(self, runner: Runner) -> bool:
        try:
            return bool((await self._link.ask(runner, "seal"))["idle"])
        except NotStarted as refusal:
            return refusal.absent
        except Failure:
            return False
