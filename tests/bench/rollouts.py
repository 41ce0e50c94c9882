"""Calls, Jobs and commands on the cluster, each beside plain Kubernetes."""

import json
from contextlib import closing

import httpx

from tests.bench.calls import baseline
from tests.bench.measuring import REQUEST, in_turns, mcp, median_seconds, row, skill, until, wrk
from tests.harness import platform
from tests.harness.cluster import ClusterSite

PYTHON = "/opt/skill-operator/bin/python"
CANARY = {"enabled": True, "traffic_percent": 1, "hash_field": "text"}


def plain_pod(name, code, **more):
    model = platform.pods("controller")[0]["spec"]
    like = {field: model["containers"][0][field] for field in ("name", "image", "securityContext")}
    container = like | {"command": [PYTHON, "-c", code], **more}
    spec = {"securityContext": model["securityContext"], "containers": [container]}
    return {
        "metadata": {"labels": {"app": name}},
        "spec": spec | {"terminationGracePeriodSeconds": 1},
    }


def quiet(site):
    until(lambda: "Terminating" not in site.kubectl("get", "pods"), 0.2)


def jobs(site):
    template = plain_pod("job", "print('{}')")
    template["spec"]["restartPolicy"] = "Never"

    def plain(number):
        site.apply("batch/v1", "Job", f"plain-{number}", spec={"template": template})
        site.kubectl("wait", f"job/plain-{number}", "--for=condition=Complete")

    def pause(_):
        until(lambda: "Running" not in site.kubectl("get", "jobs"))

    site.deploy("job", skill(mode="job"))
    quiet(site)
    took = median_seconds(lambda _: site.output("job", REQUEST), pause)
    row("Job-mode call", took, median_seconds(plain, pause), "s", at_most=0.6)


def commands(site):
    """Each order is one `kubectl patch` too, so that only its way to the gateways differs."""
    urls = [
        f"http://{pod['status']['podIP']}:8080{site.prefix}" for pod in platform.pods("gateway")
    ]
    gateways = [httpx.Client(base_url=url, headers=site.headers, trust_env=False) for url in urls]

    def patch(name, body):
        site.kubectl("patch", name, "--type=merge", "-p", json.dumps(body))

    def annotate(name, key, value):
        patch(name, {"metadata": {"annotations": {f"skill-operator.dev/{key}": value}}})

    def everywhere(holds):
        until(lambda: all(holds(http.get("/skills/controlled/health").json()) for http in gateways))

    def share(number):
        annotate(
            "configmap/controlled",
            "settings",
            json.dumps({"canary": {"trafficPercent": 10 + number}}),
        )
        everywhere(lambda health: health["traffic"][1]["percent"] == 10 + number)

    def order(verb, number):
        command = {"id": f"{verb}-{number}", "verb": verb, "revision": canary}
        annotate("skill/controlled", "command", json.dumps(command))
        everywhere(lambda health: len(health["traffic"]) == (1 if verb == "abort" else 2))

    def switch(number):
        annotate("skill/controlled", "disabled", "true" if number % 2 else None)
        everywhere(lambda health: health["serving"] != number % 2)

    site.deploy("controlled", skill())
    canary = site.deploy("controlled", skill(1, canary=CANARY))["traffic"][1]["revision"]
    site.apply("v1", "ConfigMap", "plain")
    one = median_seconds(lambda n: patch("configmap/plain", {"data": {"n": str(n)}}))
    for work, took in (
        ("Canary percentage", median_seconds(share)),
        (
            "Abort",
            median_seconds(lambda n: order("abort", n), lambda n: (order("retry", n), quiet(site))),
        ),
        ("Disable", median_seconds(switch)),
    ):
        row(f"{work}, on all gateways", took, one, "s", at_most=3)


def calls(site):
    site.deploy("echo", skill())
    url = f"{site.url}{site.prefix}/skills/echo"
    wrk(url, REQUEST, site.headers, seconds=8)
    with baseline() as (theirs, _):
        rates = in_turns(lambda: wrk(url, REQUEST, site.headers)[0], lambda: mcp(theirs, "echo")[0])
    row("Echo over HTTP, on the cluster", *rates, "calls/s", at_least=5)


def measure():
    for part in (calls, jobs, commands):
        with closing(ClusterSite("bench")) as site:
            part(site)
        until(lambda: "bench-" not in platform.kubectl("get", "pods", "-A"), 0.5)
