"""Ten thousand skills at once: time, memory, an edit and a first call meanwhile, and a failover.

`SCALE_SKILLS=1000 scripts/bench scale` makes fewer. Nothing is deleted, since the cluster ends.
"""

import itertools
import os
import re
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.bench.measuring import REQUEST, mcp_request, processes, row, skill, until
from tests.harness import api, platform
from tests.harness.cluster import SKILL_LABEL, ClusterSite
from tests.harness.commands import kubectl
from tests.harness.site import body_of

COUNT = int(os.environ.get("SCALE_SKILLS", 10_000))
TRIES = 5
MORE = 2 * TRIES + 1
"""The skills that are edited or called meanwhile."""
RBAC = "rbac.authorization.k8s.io/v1"
PROGRAMS = "kube-apiserver", "etcd", "skill_operator.controller", "skill_operator.gateway"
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


def metric(pod, name):
    """The sum of the series that begin with this text."""
    values = re.findall(rf"(?m)^{re.escape(name)}.* (\S+)$", platform.metrics(pod))
    return sum(map(float, values))


def cpu_seconds():
    used = Counter()
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (folder / "cmdline").read_text().split("\0")
            ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
            name = next((name for name in PROGRAMS if name in words), "others")
            used[name] += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return used


def requests():
    """What the API server has been asked about skills and their parts, by anyone."""
    pattern = r'(?m)^apiserver_request_total.*,resource="(skill\w*|configmaps|events)".*verb="(\w+)".* (\S+)$'  # noqa: E501
    counts = Counter()
    for resource, verb, count in re.findall(pattern, kubectl("get", "--raw", "/metrics")):
        counts[f"{verb} {resource}"] += float(count)
    return counts


def for_each_skill(title, totals):
    shares = (f"{name} {total / COUNT:.3g}" for name, total in totals.most_common())
    shown = itertools.compress(shares, (total / COUNT >= 0.05 for _, total in totals.most_common()))
    print(f"{title}: {', '.join(shown) or 'none'}", flush=True)


def memory(moment):
    """Compares the most that each has held with the chart's limit, which it must never have hit."""
    for name, pods in (("Controller", [platform.leader()]), ("Gateway", platform.pods("gateway"))):
        assert not any(pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods), pods
        statuses = [(folder / "status").read_text() for pod in pods for folder in processes(pod)]
        peak = max(int(re.search(r"VmHWM:\s+(\d+)", text)[1]) for text in statuses) / 1024
        limit = pods[0]["spec"]["containers"][0]["resources"]["limits"]["memory"]
        row(f"{name}'s peak, {moment}", peak, None, "MiB", at_most=int(limit.removesuffix("Mi")))


def edits_and_first_calls(site, numbers):
    """The median seconds of each. The pauses spread the tries over the kubelet's period."""
    edits, calls = [], []
    for number in numbers:
        time.sleep(2 + number % TRIES / TRIES)
        started = time.monotonic()
        site.put("edited", skill(number))
        until(lambda n=number: site.output("edited", REQUEST)["edition"] == n, 0.04)
        edits.append(time.monotonic() - started)
        time.sleep(2 + number % TRIES / TRIES)
        started = time.monotonic()
        assert site.output(f"asleep-{number}", {"script": "tool.py"})["stdout"] == "done\n"
        calls.append(time.monotonic() - started)
    return statistics.median(edits), statistics.median(calls)


def sync(site):
    """Creates the skills as fast as one client can. Returns the seconds until all are Ready."""
    leader, started = platform.leader(), time.monotonic()
    for number in range(COUNT):
        api.create(public(number), site.namespace)
    # A scrape of so many skills costs the leader too much to be repeated all the while.
    until(lambda: is_ready(site, COUNT - 1), 0.5)
    ready = rf'(?m)^skill_ready.*"{site.namespace}/skill-.* 1.0$'
    until(lambda: len(re.findall(ready, platform.metrics(leader))) == COUNT, 2)
    return time.monotonic() - started


def is_ready(site, number):
    name = f"skill-{number}"
    exists = api.get(f"skill/{name}", site.namespace, missing_ok=True)
    return exists and (site.condition(name, "Ready") or {}).get("status") == "True"


def first_sync(site):
    site.deploy("edited", skill())
    site.provide({f"asleep-{n}": public(3)["data"] for n in range(1, 2 * TRIES + 1)})
    usual = edits_and_first_calls(site, range(1, TRIES + 1))
    cpu, asked = cpu_seconds(), requests()
    with ThreadPoolExecutor() as pool:
        syncing = pool.submit(sync, site)
        until(lambda: api.get(f"skill/skill-{COUNT // 10}", site.namespace, missing_ok=True), 0.5)
        meanwhile = edits_and_first_calls(site, range(TRIES + 1, 2 * TRIES + 1))
        if syncing.done():
            print("The sync ended before the last edit and first call did.")
        row(f"{COUNT:,} skills Ready", syncing.result(), None, "s", at_most=300)
    row("An edit meanwhile", meanwhile[0], usual[0], "s", at_most=2)
    row("A first call meanwhile", meanwhile[1], usual[1], "s", at_most=2)
    used = Counter({name: 1000 * seconds for name, seconds in (cpu_seconds() - cpu).items()})
    for_each_skill("Milliseconds of CPU for each skill", used)
    for_each_skill("Requests for each skill", requests() - asked)
    memory(f"{COUNT:,} skills")


def restricted_callers(site):
    """Yields the headers of callers with few rights, and how many skills each may see."""
    names = [f"skill-{number}" for number in range(0, COUNT, COUNT // 100)]
    role = api.get("clusterrole/skill-invoker")
    for name, kind, count in (("some", "Role", len(names)), ("team", "ClusterRole", COUNT + MORE)):
        headers, reference = site.caller(name), role["metadata"]["name"]
        if kind == "Role":
            rules = [rule | {"resourceNames": names} for rule in role["rules"]]
            site.apply(RBAC, kind, reference, rules=rules)
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": site.namespace}]
        bound = {"apiGroup": RBAC.partition("/")[0], "kind": kind, "name": reference}
        site.apply(RBAC, "RoleBinding", name, subjects=subjects, roleRef=bound)
        yield headers, count
    yield site.caller("nobody"), 0


def lists(site):
    search, mcp_headers = mcp_request("search_skills", {"query": "helps with task 0"})
    listing = search | {"method": "tools/list", "params": {"_meta": search["params"]["_meta"]}}
    list_headers = {name: value for name, value in mcp_headers.items() if name != "Mcp-Name"}
    asked = {
        "List": ("/v1/skills?page_size=100", None, {}),
        "Search": ("/v1/skills?q=helps+with+task+0", None, {}),
        "Well-known index": ("/.well-known/agent-skills/index.json?page_size=100", None, {}),
        "MCP list": ("/mcp", listing, list_headers | {"Mcp-Method": "tools/list"}),
        "MCP search": ("/mcp", search, mcp_headers),
    }
    # MCP's code is loaded at its first request, whatever the number of skills.
    body_of(site.http.post(f"{site.url}/mcp", json=listing, headers=asked["MCP list"][2]))
    for caller, count in list(restricted_callers(site)):
        for work, (path, body, headers) in asked.items():
            took, method = [], "POST" if body else "GET"
            for _ in range(9):
                started = time.perf_counter()
                reply = site.http.request(
                    method, site.url + path, json=body, headers=caller | headers
                )
                took.append(1000 * (time.perf_counter() - started))
                assert "error" not in body_of(reply), reply.text
                has_found = bool(re.search(r"skill-\d", reply.text))
                assert "earch" not in work or has_found == bool(count), reply.text
            work = f"{work} for a caller who sees {count:,} (the first: {took[0]:.0f} ms)"
            row(work, statistics.median(took), None, "ms", at_most=100)
        seen, query = set(), {"page_size": 100}
        while query.get("cursor", True):
            page = body_of(site.http.get(f"{site.url}/v1/skills", params=query, headers=caller))
            seen |= {each["name"] for each in page["skills"]}
            query["cursor"] = page.get("next_cursor")
        assert len(seen) == count, (len(seen), count)


def failover():
    old, asked = platform.leader()["metadata"], requests()
    started = time.monotonic()
    api.delete(f"pod/{old['name']}", old["namespace"])
    until(lambda: platform.lease().get("holderIdentity") not in (None, "", old["name"]), 0.1)
    leader = platform.leader()
    until(lambda: platform.has_reconciled(leader, COUNT), 2)
    row("Failover, until every skill is seen", time.monotonic() - started, None, "s", at_most=120)
    writes = platform.writes(leader)
    changes = sum(count for name, count in writes.items() if name not in ("leases", "dry run"))
    row("Its writes", changes, None, "requests", at_most=0)
    row("Sources it parsed", metric(leader, "skill_sources_read_total"), None, "skills", at_most=0)
    for_each_skill("Requests for each skill", requests() - asked)
    memory("after the failover")


def measure():
    site = ClusterSite("bench")
    first_sync(site)
    failover()
    lists(site)
    memory("after the lists")
