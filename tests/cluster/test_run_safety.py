"""Runs cannot be forged, keep their keys, and do not start on stopped code."""

import json

import pytest

from skill_operator.controller.runs.status import RunWriter
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import RUN
from skill_operator.kube.store import Store
from tests.harness.cluster import API_VERSION
from tests.harness.site import refusal
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

LONG = {"mode": "job", "timeout_seconds": 120}


def test_only_the_operator_sets_an_origin_and_a_job_has_a_deadline(cluster):
    cluster.deploy("echo", echo(**LONG))
    spec, forged = {"skill": "echo", "input": {"id": "a"}}, {"origin": {"caller": "the-boss"}}
    with pytest.raises(AssertionError, match="only the operator may set"):
        cluster.apply(API_VERSION, "SkillRun", "forged", spec=spec | forged)

    cluster.apply(API_VERSION, "SkillRun", "plain", spec=spec)
    id = cluster.submit("echo", {"id": "a"})
    real = f"skillrun/{id.rpartition('__')[2]}"
    for run, change in (("skillrun/plain", forged), (real, forged), (real, {"origin": None})):
        with pytest.raises(AssertionError, match="origin cannot change"):
            cluster.kubectl("patch", run, "--type=merge", "-p", json.dumps({"spec": change}))
    assert cluster.run(id)["phase"] == "Succeeded"
    jobs = cluster.children("jobs", "echo")
    assert {job["spec"]["activeDeadlineSeconds"] for job in jobs} == {900 + 362 + 3600}


async def test_a_key_outlives_a_result_that_is_dropped(cluster):
    cluster.deploy("echo", echo(**LONG))
    request = "echo", {"id": "a"}, {"Idempotency-Key": "k"}
    location = cluster.call(*request).headers["Location"]
    client = await KubeClient.from_kubeconfig(None)
    try:
        [run] = await client.items(RUN, cluster.namespace)
        await RunWriter(client, Store(RUN, CachedRun)).drop_result(CachedRun.parse(run))
    finally:
        await client.aclose()

    again = cluster.call(*request)
    assert (refusal(again), again.headers["Location"]) == ((502, "lost"), location)
    [run] = cluster.get("skillruns")["items"]
    assert (run["status"]["phase"], "output" in run["status"]) == ("Succeeded", False)


def test_a_starting_run_leaves_an_aborted_canary(cluster):
    [stable] = cluster.deploy("echo", echo(1, **LONG))["traffic"]
    canary = {"enabled": True, "traffic_percent": 99.999, "hash_field": "id"}
    cluster.deploy("echo", echo(2, canary=canary, **LONG))
    no_pod_fits = {"limits": [{"type": "Container", "max": {"memory": "1Mi"}}]}
    cluster.apply("v1", "LimitRange", "tiny", spec=no_pod_fits)
    id = cluster.submit("echo", {"id": "a"})
    assert cluster.run(id, "Starting")["track"] == "canary"
    wait_for(lambda: cluster.children("jobs", "echo"))

    cluster.skillctl("abort", "echo")
    wait_for(lambda: cluster.http.get(f"/runs/{id}").json()["revision"] == stable["revision"])
    cluster.kubectl("delete", "limitrange/tiny")
    assert cluster.run(id)["output"]["edition"] == 1
