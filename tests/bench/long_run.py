"""A workflow of 1,000 items as a run on the cluster, whose controller is killed halfway."""

import json
import time
from contextlib import closing

from tests.bench.composition import EACH
from tests.bench.measuring import mebibytes, row, skill, until
from tests.harness import platform
from tests.harness.cluster import ClusterSite
from tests.harness.composition import workflow

ITEMS = [f"item {number}" for number in range(1000)]


def measure():
    outputs = {"all": ("array", "steps.each.map(one, one.echo)")}
    flow = workflow([EACH | {"max_parallel": 8}], {"all": "array"}, outputs)
    with closing(ClusterSite("bench")) as site:
        site.provide({"echo": skill(scaling={"max": 8}), "items": flow})
        started, id = time.monotonic(), site.submit("items", {"all": ITEMS})

        def stored():
            return site.get(f"skillrun/{id.rpartition('__')[2]}")

        def progress():
            return stored().get("status", {}).get("progress", {}).get("data", {}).get("progress", 0)

        until(lambda: progress() >= len(ITEMS) / 2, 5)
        platform.crash_leader()
        until(lambda: "completionTime" in stored()["status"], 5)
        row("The run", time.monotonic() - started, None, "s", at_most=3600)
        row("The controller", mebibytes(platform.leader()), None, "MiB", at_most=250)
        row("Its SkillRun", len(json.dumps(stored())) / 1024, None, "KiB", at_most=1536)
        assert site.run(id)["output"] == {"all": ITEMS}
