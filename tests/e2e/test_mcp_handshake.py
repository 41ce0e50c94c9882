"""`skillctl mcp` answers a client's handshake before its skills have started."""

import asyncio
from types import SimpleNamespace

from tests.harness.agents import over_stdio
from tests.harness.skills import typed, write


async def test_a_slow_skill_does_not_hold_up_the_handshake(tmp_path):
    write(tmp_path / "slow", typed("time.sleep(600)", examples=[{}], timeout_seconds=200))
    async with asyncio.timeout(90), over_stdio(SimpleNamespace(folder=tmp_path), "auto") as client:
        assert "search_skills" in client.instructions
