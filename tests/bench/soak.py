"""Calls, swaps, nested calls, runs, workspaces and skills that come and go. Nothing may grow.

It runs inside the testbed, and otherwise under `serve`. SOAK_MINUTES sets its length. The first
third is left out of the verdict, since caches fill and nothing has expired yet.
"""

import itertools
import os
import re
import shutil
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.bench.measuring import mcp_request, processes
from tests.bench.sites import some_site
from tests.harness import api, platform
from tests.harness.agents import named
from tests.harness.cluster import ClusterSite
from tests.harness.commands import node_folder
from tests.harness.composition import calling, result_of, workflow
from tests.harness.load import load
from tests.harness.site import body_of
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for
from tests.harness.workspaces import RemoteWorkspace

MINUTES = float(os.environ.get("SOAK_MINUTES", 15))
SAMPLES = max(15, int(MINUTES / 5))
# On the cluster, scripts/bench gives the chart the same lifetimes.
SHORT_LIVES = """
from skill_operator.api import defaults
defaults.RUN_TTL_SECONDS = defaults.WORKSPACE_TTL_SECONDS = 30
"""
KINDS = (
    "skills,skillrevisions,skillrecords,deployments,replicasets,pods,jobs,configmaps,secrets,"
    "serviceaccounts,roles,rolebindings,networkpolicies"
)
ALLOWANCES = {"MiB": 1, "descriptors": 4, "processes": 1, "objects": 4, "files": 6, "KiB": 300}
"""What a figure may gain by chance, by its unit, and besides that a share of the figure."""
SHARES = {"MiB": 0.01, "descriptors": 0.02}

ONE_POD = {"scaling": {"min": 1, "max": 1}}
APPEND = "open('notes.txt', 'a').write(' child'); return {}"
NESTED = "[open('notes.txt', 'a').write(' parent'), call('append'), call('swapped', id='a')['id']]"
STEPS = [{"id": "one", "uses": "append"}, {"id": "two", "uses": "steady", "with": {"id": "a"}}]
SKILLS = {
    "steady": echo(0, **ONE_POD),
    "swapped": echo(0, **ONE_POD),
    "append": typed(APPEND, workspace=True, **ONE_POD),
    "parent": calling("append", "swapped", workspace=True, **ONE_POD),
    "flow": workflow(STEPS, {}, {"id": ("string", "steps.two.id")}, timeout_seconds=20),
}


def one_round(site, number):
    """Its run and its workspace are left to expire. Returns the run's id."""
    site.deploy("swapped", echo(number, **ONE_POD))
    run = site.submit("swapped", {"id": "a"}, {"Idempotency-Key": f"round-{number}"})
    workspace = RemoteWorkspace(site, {"notes.txt": "caller", "data.bin": os.urandom(50_000)})
    assert result_of(site, NESTED, headers=workspace.header)[1:] == [{}, "a"]
    assert workspace.get("notes.txt") == b"caller parent child"
    assert site.output("flow", {}) == {"id": "a"}
    body, headers = mcp_request(named(site, "steady"), {"id": "a"})
    result = body_of(site.http.post(f"{site.url}/mcp", json=body, headers=headers))["result"]
    assert not result.get("isError"), result
    assert site.run(run)["phase"] == "Succeeded"
    site.deploy(name := f"passing-{number}", echo(number, description=f"Does task{number}."))
    assert site.output(name, {"id": "a"})["edition"] == number
    assert body_of(site.http.get("/skills", params={"q": f"task{number}"}))["skills"]
    remove(site, name)
    return run


def remove(site, name):
    if isinstance(site, ClusterSite):
        api.delete(f"configmap/{name}", site.namespace)
        api.delete(f"skill/{name}", site.namespace)
        wait_for(lambda: not site.children("skills,deployments", name))
        site.skillctl("forget", name)
    else:
        shutil.rmtree(site.folder / name)
    wait_for(lambda: site.http.get(f"/skills/{name}").status_code == 404)


def descendants(process):
    with suppress(OSError):
        for pids in [file.read_text() for file in process.glob("task/*/children")]:
            for child in (Path("/proc", pid) for pid in pids.split()):
                yield from (child, *descendants(child))


def programs(site):
    """The /proc folders of each program that lasts throughout."""
    if not isinstance(site, ClusterSite):
        server = Path(f"/proc/{site.process.pid}")
        return {"Server": [server], "Runners": list(descendants(server))}
    lasting = ("steady", "parent", "append")
    pods = {
        "Controllers": platform.pods("controller"),
        "Gateways": platform.pods("gateway"),
        "Runners": [pod for name in lasting for pod in site.children("pods", name)],
    }
    return {name: [it for pod in each for it in processes(pod)] for name, each in pods.items()}


def stored(site):
    """The size of each file of the workspaces' store."""
    root, sizes = node_folder() or site.state, {}
    for store in root.glob("storage" if node_folder() else "*/storage"):
        for folder, _, names in os.walk(store / "workspaces"):
            for file in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    sizes[file] = file.stat().st_size
    return sizes


def sample(site):
    figures = Counter()
    for name, folders in programs(site).items():
        for folder in folders:
            with suppress(OSError, TypeError):  # The process has ended meanwhile.
                # Shared code is left out, since its share depends on what else runs.
                rollup = (folder / "smaps_rollup").read_text()
                figures[name, "MiB"] += int(re.search(r"Pss_Anon: +(\d+)", rollup)[1]) / 1024
                figures[name, "descriptors"] += len(list((folder / "fd").iterdir()))
                figures[name, "processes"] += 1
    if isinstance(site, ClusterSite):
        figures["SkillRuns", "objects"] = len(site.get("skillruns")["items"])
        figures["Others", "objects"] = len(site.get(KINDS)["items"])
    sizes = stored(site)
    figures["Storage", "files"], figures["Storage", "KiB"] = len(sizes), sum(sizes.values()) / 1024
    return figures


def show(*cells):
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def verdict(samples):
    """Compares the median of the last third with that of the middle one. Returns what grew."""
    third, grown = len(samples) // 3, []
    print()
    show("Figure", "Middle third", "Last third", "Allowed gain", "Verdict")
    for name, unit in samples[0]:
        values = [figures[name, unit] for figures in samples]
        middle, last = float(median(values[third:-third])), float(median(values[-third:]))
        allowed = ALLOWANCES[unit] + SHARES.get(unit, 0.1) * middle
        grown += [f"{name}, {unit}"] * (last - middle > allowed)
        show(
            f"{name}, {unit}", middle, last, allowed, "GROWS" if last - middle > allowed else "flat"
        )
    return grown


def measure():
    with some_site(SHORT_LIVES) as site:
        site.provide(SKILLS)
        began, numbers = time.monotonic(), itertools.count(1)
        samples, runs, calls, failures = [], [], 0, []
        for count in range(1, SAMPLES + 1):
            with load(site, "swapped", rate=16) as some, load(site, "steady", rate=32) as others:
                while (
                    len(runs) < count or time.monotonic() - began < count / SAMPLES * MINUTES * 60
                ):
                    runs.append(one_round(site, next(numbers)))
                    some.wait_for_more(80)
            calls += len(some) + len(others)
            failures += some.failures + others.failures
            samples.append(sample(site))
            if count == 1:
                show("Minute", "Rounds", "Calls", "Failed", *map(", ".join, samples[0]))
            figures = (samples[-1][key] for key in samples[0])
            show((time.monotonic() - began) / 60, len(runs), calls, len(failures), *figures)
        assert any(figures["Storage", "files"] for figures in samples), "the store was not found"
        grown = verdict(samples)
        wait_for(lambda: not stored(site), timeout=300)
        wait_for(lambda: site.http.get(f"/runs/{runs[-1]}").status_code == 404, timeout=300)
        print("Every workspace and run has expired.")
        assert not failures and not grown, (failures[:5], grown)
