"""A run is one Job: none is lost, none runs twice, and each way of failing has its own error."""

import itertools
import json
import math
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import platform
from tests.harness.cluster import API_VERSION
from tests.harness.load import load
from tests.harness.site import refusal
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

LONG = {"mode": "job", "timeout_seconds": 120}


def test_kubectl_apply_wait_and_get(cluster):
    body = "return {'text': 'secret-result ' * (500 * 1024 // 14)}"
    [share] = cluster.deploy("big", typed(body, {"id": "string"}, **LONG))["traffic"]
    cluster.apply(API_VERSION, "SkillRun", "good", spec={"skill": "big", "input": {"id": "a"}})
    cluster.apply(API_VERSION, "SkillRun", "bad", spec={"skill": "big", "input": {"id": []}})

    cluster.kubectl("wait", "skillrun/good", "--for=condition=Complete", "--timeout=90s")
    cluster.kubectl("wait", "skillrun/bad", "--for=condition=Failed")
    assert cluster.get("skillrun/good")["status"]["output"]["text"] == "secret-result " * 36571
    assert cluster.get("skillrun/bad")["status"]["error"]["kind"] == "invalid_input"
    with pytest.raises(AssertionError, match="input cannot change"):
        cluster.kubectl(
            "patch", "skillrun/good", "--type=merge", "-p", '{"spec": {"input": {"id": "b"}}}'
        )
    row = cluster.kubectl("get", "skillrun/good", "--no-headers").split()
    assert row[2:4] == ["Succeeded", share["revision"]] and row[4].endswith("s")

    [job] = cluster.children("jobs", "big")
    name = f"job/{job['metadata']['name']}"
    cluster.kubectl("wait", name, "--for=condition=Complete")
    assert job["spec"]["backoffLimit"] == 0 < job["spec"]["ttlSecondsAfterFinished"]
    log = cluster.kubectl("logs", name)
    assert "started" in log and "secret-result" not in log
    assert cluster.children("deployments", "big") == []


def test_skillctl_run_needs_only_a_kubeconfig_and_a_run_is_its_callers_alone(cluster):
    cluster.deploy("echo", echo(scope="public"))
    assert json.loads(cluster.skillctl("run", "echo", "--id", "007")) == {"id": "007", "edition": 1}

    other, key = cluster.caller("other"), {"Idempotency-Key": "k"}
    mine = cluster.submit("echo", {"id": "a"}, key)
    assert cluster.submit("echo", {"id": "a"}, key | other) != mine
    for method in ("GET", "DELETE"):
        reply = cluster.http.request(method, f"/runs/{mine}", headers=other)
        assert refusal(reply) == (404, "not_found")


def test_eviction_and_a_full_quota(cluster):
    cluster.deploy("echo", echo(**LONG))
    id = cluster.submit("echo", {"id": "a", "seconds": 100})
    cluster.run(id, "Running")
    [pod] = cluster.get("pods", labels="skill-operator.dev/run")["items"]
    name = pod["metadata"]["name"]
    eviction = json.dumps(
        {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    )
    path = f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/eviction"
    cluster.kubectl("create", "--raw", path, "-f", "-", stdin=eviction)
    assert cluster.run(id)["error"]["kind"] == "evicted"

    cluster.apply("v1", "ResourceQuota", "none", spec={"hard": {"pods": "0"}})
    wait_for(lambda: cluster.get("resourcequota/none")["status"])
    assert refusal(cluster.call("echo", {"id": "a"})) == (503, "quota_exceeded")


def test_an_image_that_can_no_longer_be_pulled(cluster, tmp_path):
    image = f"localhost/{cluster.namespace}:1"
    platform.testbed("ctr", "images", "tag", "localhost/busybox:testbed", image)
    cluster.grant(images=[image])
    files = typed("", image=image, entrypoint="run.sh", **LONG) | {"run.sh": "echo {}"}
    cluster.deploy("gone", files)
    platform.testbed("ctr", "images", "remove", image)
    assert refusal(cluster.call("gone", {})) == (502, "image_pull_failed")


def test_never_two_calls_at_once_across_modes_gateways_and_a_swap(cluster):
    def skill(edition):
        body = f"""
        start = time.time()
        time.sleep(0.1)
        return {{"start": start, "end": time.time(), "edition": {edition}}}
        """
        return typed(body, {"id": "string"}, concurrency=False)

    cluster.deploy("alone", skill(1))
    with load(cluster, "alone", connections=6, rate=30) as calls:
        ids = [cluster.submit("alone", {"id": str(number)}) for number in range(2)]
        cluster.deploy("alone", skill(2))
        cluster.kubectl("delete", "pods", "-l", "!skill-operator.dev/run", "--wait=false")
        outputs = [cluster.run(id)["output"] for id in ids]
    assert calls.failures == []
    spans = sorted([*outputs, *(json.loads(call.text) for call in calls)], key=lambda s: s["start"])
    assert {span["edition"] for span in spans} == {1, 2}
    assert [(a, b) for a, b in itertools.pairwise(spans) if a["end"] > b["start"]] == []


@pytest.mark.disruptive
def test_killing_the_controller_and_the_gateways_mid_run(cluster):
    body = "print('[event] began {}', flush=True); time.sleep(3); return {'id': request['id']}"
    cluster.deploy("echo", typed(body, {"id": "string"}, **LONG))
    with cluster.runner_log() as log:
        ids = [cluster.submit("echo", {"id": str(number)}) for number in range(6)]
        wait_for(lambda: any(cluster.http.get(f"/runs/{id}").json()["progress"] for id in ids))
        platform.crash_leader()
        for pod in platform.pods("gateway"):
            platform.crash(pod)
        cluster.kubectl("wait", "skillruns", "--all", "--for=condition=Complete", "--timeout=120s")
        platform.wait_healthy()
        cluster.reconnect()
        assert [cluster.run(id)["output"]["id"] for id in ids] == list("012345")
        wait_for(lambda: log().count('"started"') >= 6)
        assert log().count('"started"') == 6


@pytest.mark.timeout(600)
@pytest.mark.repeats(12, bench=200)
def test_more_runs_at_once_than_may_run(cluster, repeats):
    cluster.deploy("echo", echo(scaling={"min": 0, "max": 20}, **LONG))
    with ThreadPoolExecutor(20) as pool:
        ids = list(pool.map(lambda n: cluster.submit("echo", {"id": str(n)}), range(repeats)))
    running_counts = []

    def all_finished():
        runs = cluster.get("skillruns")["items"]
        phases = Counter(run.get("status", {}).get("phase") for run in runs)
        running_counts.append(phases["Starting"] + phases["Running"])
        return phases["Succeeded"] + phases["Failed"] == repeats

    wait_for(all_finished, timeout=480)
    assert 1 < max(running_counts) <= platform.values()["runs"]["maxRunning"]
    assert [cluster.run(id)["output"]["id"] for id in ids] == [str(n) for n in range(repeats)]


@pytest.mark.repeats  # the chart's value sets its count
def test_a_caller_may_fill_three_quarters_of_the_queue(cluster):
    share = math.ceil(platform.values()["runs"]["maxQueued"] * 3 / 4)
    cluster.deploy("slow", echo(concurrency=False, **LONG))
    later, request = {"Prefer": "respond-async"}, {"id": "a", "seconds": 100}
    statuses = [cluster.call("slow", request, later).status_code for _ in range(share + 3)]
    assert statuses[:share] == [202] * share
    assert statuses[-1] == 429
