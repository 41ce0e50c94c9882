"""Swaps through Argo CD while busy loops take most of the CPU. It prints every failed call."""

import os
import time
from contextlib import ExitStack, closing

from tests.harness import platform
from tests.harness.argocd import Application
from tests.harness.cluster import ClusterSite
from tests.harness.commands import skillctl
from tests.harness.load import load
from tests.harness.servers import process
from tests.harness.skills import echo, write
from tests.harness.waiting import wait_for

BUSY_LOOPS = int(os.environ.get("BUSY_LOOPS", 12 * os.cpu_count()))
COMMITS = int(os.environ.get("COMMITS", 6))


def measure():
    with ExitStack() as stack:
        site = stack.enter_context(closing(ClusterSite("bench")))
        app = Application(site.namespace, "skills.yaml", site.namespace)
        stack.callback(app.close)
        skillctl("init", "--gitops", app.folder)

        def commit(edition):
            began = time.monotonic()
            write(app.folder / "echo", echo(edition))
            app.push()
            wait_for(lambda: site.output("echo", {"id": "a"})["edition"] == edition, timeout=300)
            return round(time.monotonic() - began)

        commit(0)
        with load(site, "echo") as calls, ExitStack() as loops:
            for _ in range(BUSY_LOOPS):
                loops.enter_context(process("sh", "-c", "while :; do :; done"))
            try:
                swaps = [commit(edition) for edition in range(1, COMMITS + 1)]
            finally:
                load_average = os.getloadavg()[0]
                loops.close()
                for call in calls.failures:
                    print(call)
        pods = platform.pods("controller") + platform.pods("gateway")
        if calls.failures:
            print(site.describe())
    return {
        "load average": round(load_average, 1),
        "seconds for each swap": swaps,
        "platform restarts": sum(p["status"]["containerStatuses"][0]["restartCount"] for p in pods),
        "calls": len(calls),
        "failures": len(calls.failures),
    }
