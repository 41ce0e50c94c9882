"""Sealing and unsealing runners never holds up the driver, and never unseals two."""

import asyncio
from types import SimpleNamespace

from skill_operator.calls.runner_client import Runner
from skill_operator.contract.settings import Settings
from skill_operator.driver.supervisor import Supervisor
from skill_operator.rollout.model import Actions, State


def runner(name):
    return Runner(name, SimpleNamespace(name=name, settings=Settings(concurrency=False)), "", True)


class SlowLink:
    def __init__(self):
        self.asked, self.answers = asyncio.Queue(), asyncio.Queue()

    async def ask(self, runner, what):
        self.asked.put_nowait((what, runner.id))
        return await self.answers.get()


async def test_a_step_ends_while_a_runner_has_not_answered():
    link, woken = SlowLink(), asyncio.Queue()
    supervisor = Supervisor(link, lambda: woken.put_nowait(True), None)

    async def step(stable):
        act = supervisor.act(State(stable=stable), Actions(), [runner("old"), runner("new")])
        await asyncio.wait_for(act, 10)

    async def answer(expected, **fields):
        assert await link.asked.get() == expected
        await step("old")  # asks for the opposite, which has to wait its turn
        link.answers.put_nowait(fields)

    await step("new")
    await answer(("seal", "old"), idle=False)
    await woken.get()
    await step("new")
    await answer(("seal", "old"), idle=True)
    await answer(("unseal", "new"))
    await woken.get()
    assert link.asked.empty()

    await step("old")
    assert await link.asked.get() == ("seal", "new")
    supervisor.close()
