"""A thousand skills at once: time, memory, an edit meanwhile, and a restart."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.bench.measuring import REQUEST, mebibytes, row, skill, until
from tests.harness import platform
from tests.harness.cluster import SKILL_LABEL, SYSTEM, ClusterSite
from tests.harness.commands import kubectl
from tests.harness.waiting import wait_for

# The public median is 15 KB.
PROSE = "".join(
    f"## Step {n}\n" + "Read the `input`, then **check** it twice. " * 8 + "\n\n" for n in range(42)
)


def config_map(name, data, labels=None):
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def public(number):
    files = {"SKILL.md": f"---\ndescription: Helps with task {number}.\n---\n{PROSE}"}
    script = {"tool.py": "print('done')\n"} if number % 5 >= 3 else {}
    return config_map(f"skill-{number}", files | script, {SKILL_LABEL: f"skill-{number}"})


def create(site, bodies):
    site.kubectl(
        "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": bodies})
    )


def memory(moment):
    row(f"Controller, {moment}", mebibytes(platform.leader()), None, "MiB", at_most=250)
    row(
        f"Gateway, {moment}",
        max(map(mebibytes, platform.pods("gateway"))),
        None,
        "MiB",
        at_most=250,
    )


def all_ready(site, count):
    def ready():
        lines = platform.metrics(leader).splitlines()
        return sum(f'"{site.namespace}/skill-' in line and line.endswith(" 1.0") for line in lines)

    leader = platform.leader()
    until(lambda: ready() == count, 0.5)


def measure():
    memory("no skills")
    with closing(ClusterSite("bench")) as small, closing(ClusterSite("bench")) as site:
        site.deploy("edited", skill())
        site.deploy("asleep", public(3)["data"])
        row("Idle runner", mebibytes(site.children("pods", "edited")[0]), None, "MiB", at_most=25)

        started = time.monotonic()
        create(small, [public(number) for number in range(100)])
        all_ready(small, 100)
        row("100 skills Ready", time.monotonic() - started, None, "s", at_most=120)
        memory("100 skills")
        small.kubectl("delete", "configmaps,skills", "--all", "--wait=false")
        small.kubectl("delete", "skillrevisions,skillrecords", "--all", "--wait=false")

        started = time.monotonic()
        with ThreadPoolExecutor() as pool:
            creating = pool.submit(create, site, [public(number) for number in range(1000)])
            wait_for(lambda: site.get("configmap/skill-500"))
            edited = time.monotonic()
            site.put("edited", skill(1))
            wait_for(lambda: site.output("edited", REQUEST)["edition"] == 1)
            row("An edit meanwhile", time.monotonic() - edited, None, "s", at_most=10)
            called = time.monotonic()
            site.output("asleep", {"script": "tool.py"})
            row("A first call meanwhile", time.monotonic() - called, None, "s", at_most=10)
            creating.result()
        all_ready(site, 1000)
        row("1,000 skills Ready", time.monotonic() - started, None, "s", at_most=120)
        memory("1,000 skills")

        create(site, [config_map(f"other-{n}", {"text": "x" * 4096}) for n in range(5000)])
        memory("and 5,000 other ConfigMaps")

        old = platform.leader()["metadata"]["name"]
        kubectl("rollout", "restart", "deployment", "-n", SYSTEM)
        platform.wait_healthy()
        wait_for(
            lambda: (
                platform.lease()["holderIdentity"] != old
                and "Terminating" not in kubectl("get", "pods", "-n", SYSTEM)
            )
        )
        leader = platform.leader()
        until(lambda: platform.has_reconciled(leader, 1000), 1)
        memory("restarted")
        writes = platform.writes(leader)
        changes = sum(count for name, count in writes.items() if name not in ("leases", "dry run"))
        print(
            f"| Writes after a restart | {changes:g} | | | none | {'SHORT' if changes else 'met'} |"
        )
