"""An event loop whose clock jumps to the next timer, so that waiting costs nothing."""

import asyncio
import selectors
from unittest.mock import patch

_EPOCH = 1_800_000_000


class _Selector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Selector()
        super().__init__(self.clock)

    async def create_connection(self, *_, **__):
        raise AssertionError("the simulation must open no connection")

    def run_in_executor(self, executor, function, *args):
        """Threads would make the order depend on more than the seed."""
        future = self.create_future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def skip(seconds):
    asyncio.get_running_loop().clock.now += seconds


def run(coroutine):
    loop = Loop()
    with (
        patch("time.monotonic", lambda: loop.clock.now),
        patch("time.time", lambda: _EPOCH + loop.clock.now),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        return runner.run(coroutine)
