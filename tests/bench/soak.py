"""Twenty minutes of calls, runs and swaps. Nothing may grow."""

import time
from contextlib import closing

from tests.bench.measuring import mebibytes, processes
from tests.harness import platform
from tests.harness.cluster import ClusterSite
from tests.harness.load import load
from tests.harness.skills import echo

MINUTES = 20
KINDS = "skillrevisions,deployments,replicasets,pods,configmaps,jobs"


def usage(pod):
    folders = processes(pod)
    descriptors = sum(len(list((folder / "fd").iterdir())) for folder in folders)
    return f"{mebibytes(pod):.1f} MiB, {descriptors} fds, {len(folders)} processes"


def measure():
    one = {"scaling": {"max": 1}}
    with closing(ClusterSite("soak")) as site:
        site.deploy("swapped", echo(0, **one))
        site.deploy("steady", echo(0, **one))
        began, edition, total, failed = time.monotonic(), 0, 0, 0
        print("| Minute | Swaps | Calls | Failed | Controller | Gateway | Runner | Objects |")
        for minute in range(2, MINUTES + 1, 2):
            with load(site, "swapped", rate=24) as some, load(site, "steady", rate=24) as others:
                while time.monotonic() - began < minute * 60:
                    edition += 1
                    site.deploy("swapped", echo(edition, **one))
                    site.run(site.submit("swapped", {"id": "a"}))
                    some.wait_for_more(200)
            total, failed = (
                total + len(some) + len(others),
                failed + len(some.failures + others.failures),
            )
            pods = (
                platform.leader(),
                platform.pods("gateway")[0],
                site.children("pods", "steady")[0],
            )
            figures = (
                minute,
                edition,
                total,
                failed,
                *map(usage, pods),
                len(site.get(KINDS)["items"]),
            )
            print("| " + " | ".join(map(str, figures)) + " |", flush=True)
