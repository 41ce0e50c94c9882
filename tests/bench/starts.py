"""Wake-ups and edits on the cluster, each beside a bare pod, with a warm pool and without."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.bench.measuring import REQUEST, median_seconds, row, skill, until, wrk
from tests.bench.public import mirror
from tests.bench.rollouts import plain_pod
from tests.cluster.test_warm_pools import waiting
from tests.harness import index
from tests.harness.cluster import ClusterSite
from tests.harness.commands import node_folder
from tests.harness.load import load

SERVER = """from aiohttp import web
app = web.Application()
async def ok(_): return web.Response()
app.router.add_get("/", ok)
web.run_app(app, port=8080)"""
PACKAGES = ("requests", "pandas")


def bare_pod(site):
    template = plain_pod(
        "bare", SERVER, readinessProbe={"httpGet": {"port": 8080}, "periodSeconds": 1}
    )

    def start(_):
        spec = {"selector": {"matchLabels": {"app": "bare"}}, "template": template}
        site.apply("apps/v1", "Deployment", "bare", spec=spec)
        until(lambda: site.get("deployment/bare")["status"].get("readyReplicas"), 0.02)

    def clear(_):
        site.kubectl("delete", "deployment/bare", "--ignore-not-found", "--cascade=foreground")

    return median_seconds(start, clear)


def settled(site, name, deployments):
    """Waits until the last try has left nothing behind, and the pool is ready for the next."""

    def owners():
        pods = site.children("pods", name)
        return {pod["metadata"]["ownerReferences"][0]["uid"] for pod in pods}

    until(lambda: len(owners()) == deployments, 0.2)
    until(lambda: waiting(site) or not site.namespace.startswith("warm"), 0.2)


def edits(site):
    def edit(number):
        edition = first + number
        site.put("edited", skill(edition))
        until(lambda: site.call("edited", REQUEST).json().get("edition") == edition, 0.01)

    first = site.output("edited", REQUEST)["edition"]
    return median_seconds(edit, lambda _: settled(site, "edited", 1), times=7)


@contextmanager
def saturating(site, name):
    """Keeps 16 connections busy, and requires that no call fails."""
    url, stop = f"{site.url}{site.prefix}/skills/{name}", threading.Event()

    def call():
        while not stop.is_set():
            wrk(url, REQUEST, site.headers)

    with ThreadPoolExecutor() as pool:
        calling = pool.submit(call)
        try:
            yield
        finally:
            stop.set()
        calling.result()


def wake_ups(site, package=None, times=7):
    """A skill with packages is checked on a pod, and falls asleep after `idleSeconds`."""
    name = package or "plain"
    files = {"SKILL.md": "---\ndescription: A.\n---\n", "a.py": f"import {package or 'json'}\n"}
    site.deploy(name, files | ({"requirements.txt": package} if package else {}))

    def call(_):
        assert site.output(name, {"script": "a.py"})["exit_code"] == 0

    return median_seconds(call, lambda _: settled(site, name, 0), times)


def measure():
    if not node_folder():
        assert mirror.add(mirror.from_pypi, list(PACKAGES))
        return
    with closing(index.OpenIndex(index.PORT)) as packages:
        packages.files |= {file.name: file.read_bytes() for file in mirror.WHEELS.iterdir()}
        with closing(ClusterSite("warm")) as warm, closing(ClusterSite("cold")) as cold:
            bare = bare_pod(cold)
            row("First call to a sleeping skill", wake_ups(warm), bare, "s", at_most=0.07)
            row("The same with an empty pool", wake_ups(cold, times=3), bare, "s", at_most=1.25)
            for package in PACKAGES:
                took = (wake_ups(site, package, 3) for site in (warm, cold))
                row(f"The same with {package}, beside an empty pool", *took, "s", at_most=1)
            warm.deploy("edited", skill())
            row("ConfigMap edit until it answers", edits(warm), bare, "s", at_most=0.3)
            with load(warm, "edited", lambda _: REQUEST) as calls:
                row("The same under 48 calls a second", edits(warm), bare, "s", at_most=0.3)
            assert not calls.failures
            with saturating(warm, "edited"):
                row("The same under full load", edits(warm), bare, "s", at_most=0.3)
