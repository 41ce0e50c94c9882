"""The official TypeScript SDK as a second client."""

import json
import os
import subprocess

import pytest

from tests.harness.agents import GUIDE, generations, two_steps
from tests.harness.commands import ROOT, SKILLCTL
from tests.harness.skills import echo

CLIENT = ROOT / "tests/mcp-client"

pytestmark = pytest.mark.skipif(
    not (CLIENT / "node_modules").exists() and os.environ.get("CI") != "true",
    reason="needs Node.js, and `npm install` in tests/mcp-client",
)


@generations
@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_it_lists_calls_confirms_and_reads(shared_serve, transport, mode):
    sources = {"echo": echo(), "guide": GUIDE, "steps": two_steps(), "wipe": echo(confirm=True)}
    shared_serve.provide(sources)
    server = {
        "http": {"url": f"{shared_serve.url}/mcp"},
        "stdio": {"command": str(SKILLCTL), "args": ["mcp", str(shared_serve.folder)]},
    }[transport]
    command = ["node", CLIENT / "client.js", json.dumps({"mode": mode, **server})]
    seen = json.loads(subprocess.check_output(command, timeout=120))

    assert seen["tools"][-3:] == ["echo", "steps", "wipe"]
    assert seen["echo"]["structuredContent"] == {"id": "a", "edition": 1}
    assert seen["invalid"]["isError"]
    assert seen["progress"][0] == 'started {"of": 2}'
    assert seen["guide"]["contents"][0]["text"] == GUIDE["SKILL.md"]
    if (transport, mode) == ("http", "legacy"):
        assert "confirmation_required" in seen["wipe"]["content"][0]["text"]
    else:
        assert seen["wipe"]["structuredContent"]["id"] == "b"
