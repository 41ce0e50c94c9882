"""A worker's calls a second over MCP, beside FastMCP with the same tool in its own process."""

import os
import socket
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from tests.bench.measuring import (
    REQUEST,
    SIGNED_IN,
    in_turns,
    mcp_request,
    row,
    skill,
    until,
    wrk,
)
from tests.bench.sites import signed_in
from tests.harness.commands import uv
from tests.harness.servers import free_port, process
from tests.harness.skills import write

PEER = Path.home() / ".cache/skill-operator/fastmcp"
PEER_SETTINGS = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
SECONDS = 1


@contextmanager
def fastmcp():
    uv("venv", "--quiet", "--allow-existing", "--python", sys.executable, PEER)
    uv("pip", "install", "--quiet", "--python", PEER, "fastmcp==4.2.12", "uvloop", "httptools")
    port, script = free_port(), Path(__file__).with_name("fastmcp_peer.py")
    with process(PEER / "bin/python", "-P", script, port, env=os.environ | PEER_SETTINGS):
        with socket.socket() as probe:
            until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def worker():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "skills")
        write(folder / "worker", skill(isolation="worker"))
        site = signed_in(folder, Path(scratch, "log"))
        with closing(site):
            yield site


def rate(url, version):
    body, headers = mcp_request("worker", REQUEST)
    if version != headers["MCP-Protocol-Version"]:
        del body["params"]["_meta"]
        headers = {"Accept": headers["Accept"], "MCP-Protocol-Version": version}
    return wrk(f"{url}/mcp", body, headers | SIGNED_IN, seconds=SECONDS)[0]


def measure():
    with fastmcp() as theirs, worker() as site:
        for version in "2026-07-28", "2025-11-25":
            turns = [partial(rate, url, version) for url in (site.url, theirs)]
            for warm_up in turns:
                warm_up()
            row(f"Worker over MCP {version}", *in_turns(*turns), "calls/s", at_least=1.5)
