"""Sealing and unsealing runners never holds up the driver, and never unseals two."""

import asyncio
from types import SimpleNamespace

from skill_operator.calls.runner_client import Runner
from skill_operator.contract.settings import Settings
from skill_operator.driver.supervisor import Supervisor
from skill_operator.rollout.model import Actions, Observed
from skill_operator.rollout.state import State


def runner(name):
    return Runner(name, SimpleNamespace(name=name, settings=Settings(concurrency=False)), "", True)


class SlowRunners:
    def __init__(self):
        self.asked, self.answers = asyncio.Queue(), asyncio.Queue()

    async def seal(self, runner):
        self.asked.put_nowait(("seal", runner.id))
        return await self.answers.get()

    async def unseal(self, runner):
        self.asked.put_nowait(("unseal", runner.id))
        await self.answers.get()


async def test_a_step_ends_while_a_runner_has_not_answered():
    runners, woken = SlowRunners(), asyncio.Queue()
    supervisor = Supervisor(runners, lambda: woken.put_nowait(True), None)

    def step(stable):
        observed = Observed(None, {})
        supervisor.act(State(stable=stable), Actions(), observed, [runner("old"), runner("new")])

    async def answer(expected, idle=None):
        assert await runners.asked.get() == expected
        step("old")  # asks for the opposite, which has to wait its turn
        runners.answers.put_nowait(idle)

    step("new")
    await answer(("seal", "old"), idle=False)
    await woken.get()
    step("new")
    await answer(("seal", "old"), idle=True)
    await answer(("unseal", "new"))
    await woken.get()
    assert runners.asked.empty()

    step("old")
    assert await runners.asked.get() == ("seal", "new")
    supervisor.close()
