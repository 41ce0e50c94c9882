"""The gateway's peak memory under one caller's large requests and replies, while another calls.

Run it with `pytest -s tests/bench/memory.py`, and inside `testbed run` for a cluster.
"""

import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.harness import platform, sockets
from tests.harness.agents import named
from tests.harness.cluster import SYSTEM
from tests.harness.commands import kubectl
from tests.harness.load import load
from tests.harness.serve import ServeSite
from tests.harness.skills import typed

LIMIT_MIB = 512
LARGE = typed(
    """
    match request["give"]:
        case "objects":
            text = '{"items":[' + "{}," * 1_330_000 + '{}]}'
        case "wrong":
            text = '{"items":{"a":[' + "{}," * 1_330_000 + '{}]}}'
        case "progress":
            for _ in range(390):
                print('[event] step {"text":"%s"}' % ("x" * 10_000))
            text = '{"items":[]}'
        case "string":
            text = '{"items":["%s"]}' % ("x" * 4_000_000)
        case _:
            text = '{"items":[]}'
    print(text)
    sys.exit()
    """,
    {"give": "string", "pad": {"type": "array"}, "id": {"type": "string"}},
    {"items": "array"},
    scope="public",
    memory_limit=256,
    concurrency=4,
    scaling={"min": 1, "max": 1},
    timeout_seconds=60,
)
FILES = {
    "SKILL.md": "---\nname: files\ndescription: Large files.\nscope: public\n---\nRead them.\n",
    "assets/blank.txt": "a" * 30 * 2**20,
}


def call(way, give, pad=0):
    arguments = json.dumps({"give": give, "pad": [{}] * pad}, separators=(",", ":"))

    def request(site):
        path, body, headers = way(site, "large", arguments)
        return path, body, headers | {"X-Skill-Whole-Output": "true"}  # MCP would cut it.

    return request


def get(path):
    return lambda site: (path.format(prefix=site.prefix, name=named(site, "files")), None, {})


def resource(site):
    namespace = getattr(site, "namespace", "default")
    return sockets.mcp_request("resources/read", f"skill://{namespace}/files/assets/blank.txt")


# How many requests, whether their replies are left unread, and the request.
LOADS = {
    "1-mcp": (1, False, call(sockets.over_mcp, "objects")),
    "8-mcp": (8, False, call(sockets.over_mcp, "objects")),
    "8-older-mcp": (8, False, call(sockets.over_older_mcp, "objects")),
    "16-http": (16, False, call(sockets.over_http, "objects")),
    "16-wrong-outputs": (16, False, call(sockets.over_http, "wrong")),
    "16-large-inputs": (16, False, call(sockets.over_mcp, "little", pad=600_000)),
    "300-slow-http": (300, True, call(sockets.over_http, "string")),
    "300-slow-mcp": (300, True, call(sockets.over_mcp, "string")),
    "300-slow-progress": (300, True, call(sockets.as_events, "progress")),
    "30-slow-files": (30, True, get("{prefix}/skills/files/files/assets/blank.txt")),
    "30-slow-archives": (30, True, get("/.well-known/agent-skills/{name}/skill.zip")),
    "30-slow-resources": (30, True, resource),
}


def peak_mib(site):
    if isinstance(site, ServeSite):
        reports = [Path(f"/proc/{site.process.pid}/status").read_text()]
    else:
        pods = platform.pods("gateway")
        assert [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods] == [0, 0]
        names = [pod["metadata"]["name"] for pod in pods]
        reports = [kubectl("exec", "-n", SYSTEM, n, "--", "cat", "/proc/1/status") for n in names]
    return max(int(re.search(r"VmHWM:\s*(\d+)", report)[1]) for report in reports) >> 10


def press(site, count, slow, request):
    if not slow:
        with ThreadPoolExecutor(count) as threads:
            replies = threads.map(
                lambda _: sockets.read(sockets.send(site, *request)), range(count)
            )
            return Counter((status, len(body) >> 20) for status, body in replies)
    connections = [sockets.send(site, *request, slow=True) for _ in range(count)]
    time.sleep(15)
    for connection in connections:
        connection.close()
    return {}


@pytest.mark.parametrize("name", LOADS)
def test_memory(site, name):
    count, slow, request = LOADS[name]
    site.deploy("large", LARGE)
    site.deploy("files", FILES)
    request = request(site)
    if not isinstance(site, ServeSite):
        request[2].update(site.caller("greedy"))
    before = peak_mib(site)
    # Under `serve` everyone is one caller, whose calls to this skill would wait.
    skill = "large" if not isinstance(site, ServeSite) else site.deploy("other", LARGE) and "other"
    with load(site, skill, lambda _: {"give": "string"}, connections=1, rate=1) as other:
        replies = press(site, count, slow, request)
    peak = peak_mib(site)
    print(f"\n{name}: {before} to {peak} MiB; (status, MiB): {dict(replies)}; other: {len(other)}")
    assert other.failures == []
    assert peak < LIMIT_MIB
