"""A command does not import the slow libraries that it has no use for."""

import sys

import pytest

from tests.harness.commands import run


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("cli.main", "aiohttp asyncio yaml"),
        ("cli.commands.run.local", "aiohttp kubernetes uvicorn"),
        ("local.server", "kubernetes mcp_types"),
        ("cli.clients.mcp_bridge", "mcp_types starlette"),
        ("gateway.mcp.server", "mcp"),
    ],
)
def test_a_module_leaves_out(module, unused):
    imported = run(
        sys.executable, "-c", f"import sys, skill_operator.{module}; print(*sys.modules)"
    )
    assert set(unused.split()).isdisjoint(imported.split())
