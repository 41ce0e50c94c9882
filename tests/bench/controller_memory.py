"""The controller's peak memory while large SkillRuns arrive, and while it lists them at its start.

Run it inside `testbed run`, with `pytest -s tests/bench/controller_memory.py`.
"""

import json
import re

from tests.harness import platform
from tests.harness.cluster import API_VERSION, SYSTEM
from tests.harness.commands import kubectl
from tests.harness.waiting import wait_for

LIMIT_MIB = 512
RUNS = 60
INPUT = {"rows": [{}] * 340_000}
"""Its text is 1 MiB. Parsed, it takes about 25 MiB."""


def peak_mib():
    name = platform.leader()["metadata"]["name"]
    status = kubectl("exec", "-n", SYSTEM, name, "--", "cat", "/proc/1/status")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


def test_memory(cluster):
    def wait_for_controller(name):
        """A run that is made last is the last that the controller hears of."""
        create(name, {})
        wait_for(lambda: "Cancelled" in cluster.kubectl("get", f"skillrun/{name}"), timeout=180)

    def create(name, input):
        spec = {"skill": "none", "input": input, "cancel": True}
        body = {"apiVersion": API_VERSION, "kind": "SkillRun", "metadata": {"name": name}}
        text = json.dumps(body | {"spec": spec}, separators=(",", ":"))
        path = f"/apis/{API_VERSION}/namespaces/{cluster.namespace}/skillruns"
        kubectl("create", "--raw", path, "-f", "-", stdin=text)

    at_rest = peak_mib()
    for number in range(RUNS):
        create(f"large-{number}", INPUT)
    wait_for_controller("after-the-watch")
    watching = peak_mib()
    platform.crash_leader()
    wait_for_controller("after-the-list")
    listing = peak_mib()
    print(f"\nMiB at rest: {at_rest}; watching {RUNS} runs: {watching}; listing them: {listing}")
    assert max(watching, listing) < LIMIT_MIB
