"""Things break under load, and it ends in the right state."""

import asyncio
import json
from collections import Counter

import aiohttp
import httpx
import pytest

from skill_operator.base.signing import feedback_authorization
from skill_operator.kube.keyring import stored_keys
from tests.harness import api, platform
from tests.harness.cluster import API_VERSION, SYSTEM
from tests.harness.commands import kubectl, testbed
from tests.harness.load import load
from tests.harness.site import PLAIN_HTTP
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

KEY = "secret/skill-operator-key"
PODS = [{"resources": ["pods"], "verbs": ["get"]}]
CHILDREN = (
    "deployments,serviceaccounts,roles,rolebindings,networkpolicies,configmaps,skillrevisions"
)


def light(cluster, name="echo"):
    return load(cluster, name, connections=8, rate=16)


def ours(cluster, field):
    found = cluster.get(CHILDREN, labels="skill-operator.dev/managed")["items"]
    return {f"{one['kind']}/{one['metadata']['name']}": one["metadata"][field] for one in found}


def test_each_child_deleted_by_hand(cluster):
    cluster.grant(kubernetes=PODS)
    cluster.deploy("echo", echo(permissions={"kubernetes": PODS}, scaling={"max": 1}))
    names = ours(cluster, "uid").keys()
    assert len(names) == 12
    with light(cluster) as calls:
        for name in names:
            uid = wait_for(lambda name=name: ours(cluster, "uid").get(name))
            cluster.kubectl("delete", name, "--wait=false")
            wait_for(lambda name=name, uid=uid: ours(cluster, "uid").get(name, uid) != uid)
        wait_for(lambda: ours(cluster, "uid").keys() == names)
        cluster.kubectl("delete", "configmap/echo")
    assert calls.failures == []


def test_a_quota_blocks_the_swap_and_not_the_calls(cluster):
    cluster.deploy("echo", echo(1, scaling={"max": 1}))
    cluster.apply("v1", "ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    wait_for(lambda: cluster.get("resourcequota/one")["status"])
    with light(cluster) as calls:
        cluster.put("echo", echo(2, scaling={"max": 1}))
        assert "exceeded quota" in cluster.wait_stalled("echo", "PodsFailing")["message"]
        cluster.kubectl("delete", "resourcequota/one")
        cluster.wait_ready("echo")
    assert (calls.failures, cluster.output("echo", {"id": "a"})["edition"]) == ([], 2)


def test_the_newer_of_two_config_maps_wins_until_it_goes(cluster):
    def edition():
        return cluster.output("echo", {"id": "a"})["edition"]

    cluster.deploy("echo", echo(1))
    with light(cluster) as calls:
        cluster.put("echo", echo(2), configmap="rival")
        wait_for(lambda: edition() == 2)
        assert "rival is newer: echo" in cluster.get("skill/echo")["status"]["warnings"][0]
        cluster.kubectl("delete", "configmap/rival")
        wait_for(lambda: edition() == 1)
    assert calls.failures == []


@pytest.mark.disruptive
def test_objects_that_are_hard_to_parse_stop_no_watch(cluster):
    def create(kind, name, spec, annotations=None):
        metadata = {"name": name, "annotations": annotations or {}}
        body = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}
        text = json.dumps(body).replace('"DEEP"', "[" * 9997 + "]" * 9997)
        path = f"/apis/{API_VERSION}/namespaces/{cluster.namespace}/{kind.lower()}s"
        kubectl("create", "--raw", path, "-f", "-", stdin=text)

    cluster.deploy("echo", typed("return {}", {"a": "array"}))
    source = {"files": {"SKILL.md": "---\ndescription: A guide.\n---\n"}}
    create("Skill", "deep", {"source": source, "timeoutSeconds": "DEEP"})
    create("SkillRun", "deep", {"skill": "echo", "input": {"a": "DEEP"}})
    unparsable = {"kopf.zalando.org/last-handled-configuration": "{"}
    create("Skill", "annotated", {"source": source}, unparsable)
    try:
        cluster.wait_ready("annotated")
        cluster.wait_stalled("deep", "InvalidSource")
        wait_for(lambda: "Failed" in cluster.kubectl("get", "skillrun/deep"))
    finally:
        for plural in ("skills", "skillruns"):
            path = f"/apis/{API_VERSION}/namespaces/{cluster.namespace}/{plural}/deep"
            kubectl("delete", "--raw", path)


async def test_overload_is_refused_and_other_skills_go_on(cluster):
    cluster.deploy("slow", echo(scope=cluster.namespace, scaling={"max": 1}, timeout_seconds=60))
    cluster.deploy("echo", echo(scope=cluster.namespace))
    flooder = cluster.caller("flooder")  # so that the other tests' caller keeps its share
    url = f"http://{platform.pods('gateway')[0]['status']['podIP']}:8080{cluster.prefix}/skills"
    unlimited = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(headers=flooder, connector=unlimited) as session:

        async def call(name, **input):
            async with session.post(f"{url}/{name}", json={"id": "a", **input}) as reply:
                return reply.status

        assert await call("echo") == 200  # The gateway now knows the caller's token.
        flood = asyncio.as_completed([call("slow", seconds=20) for _ in range(600)])
        assert [await next(flood) for _ in range(88)] == [429] * 88
        assert await call("echo") == 200
        await asyncio.to_thread(cluster.skillctl, "disable", "slow")
        assert Counter([await rest for rest in flood]).keys() == {200, 403}


@pytest.mark.disruptive
def test_a_standby_takes_over_rewrites_nothing_and_a_gateway_leaves(cluster):
    cluster.deploy("echo", echo(1, scaling={"max": 1}))
    wait_for(lambda: not platform.being_deleted("namespaces"), timeout=180)
    with light(cluster) as calls:
        dead = platform.crash_leader(free_lease=False)
        gateway = platform.pods("gateway")[0]["metadata"]["name"]
        kubectl("delete", "pod", gateway, "-n", SYSTEM)
        wait_for(lambda: platform.lease()["holderIdentity"] != dead)
        leader = platform.leader()
        wait_for(lambda: (seen := platform.writes(leader))["leases"] >= 8 and "dry run" in seen)
        assert platform.writes(leader).keys() == {"leases", "dry run"}
        cluster.deploy("echo", echo(2, scaling={"max": 1}))
    assert calls.failures == []
    platform.wait_healthy()


def key_secret():
    return api.get(KEY, SYSTEM, missing_ok=True)


@pytest.mark.disruptive
def test_the_key_and_every_platform_pod_deleted_at_once_and_then_an_edit(cluster):
    def feedback_status(key):
        [pod, *_] = platform.pods("gateway")
        url = f"http://{pod['status']['podIP']}:9090/feedback"
        headers = {"Authorization": feedback_authorization(key, pod["metadata"]["name"])}
        with httpx.stream("GET", url, headers=headers, **PLAIN_HTTP) as reply:
            return reply.status_code

    cluster.deploy("echo", echo(scaling={"max": 1}))
    [old_key, *_] = stored_keys(key_secret())
    assert feedback_status(old_key) == 200
    [old_pod] = cluster.children("pods", "echo")
    # The quota keeps the skill's pod, and with it the earlier key, until the test lifts it.
    cluster.apply("v1", "ResourceQuota", "one", spec={"hard": {"pods": "1"}})
    wait_for(lambda: cluster.get("resourcequota/one")["status"])
    with light(cluster) as calls:
        kubectl("cordon", "testbed")
        try:
            kubectl("delete", KEY, "-n", SYSTEM)
            kubectl("delete", "pods", "--all", "-n", SYSTEM, "--wait=false")
            calls.wait_for_more(16 * 6)  # longer than a gateway's own time to stop
        finally:
            kubectl("uncordon", "testbed")
        platform.wait_healthy()
        platform.wait_replaced()
        calls.wait_for_more(16)
        verdict, message = platform.doctor()["key"]
        assert verdict == "warning" and f"{cluster.namespace}/echo" in message

        cluster.kubectl("delete", "resourcequota/one")
        # A ReplicaSet that was refused waits ever longer to retry, unless it is changed.
        cluster.kubectl("annotate", "replicasets", "--all", "nudge=1")
        wait_for(lambda: feedback_status(old_key) == 401)
        # The key is retired once the old pod has ended, and its object is listed a moment longer.
        [new_pod] = wait_for(lambda: len(pods := cluster.children("pods", "echo")) == 1 and pods)
        cluster.deploy("echo", echo(2, scaling={"max": 1}))
    assert (calls.failures, cluster.output("echo", {"id": "a"})["edition"]) == ([], 2)
    [new_key] = stored_keys(key_secret())
    assert (new_key != old_key, feedback_status(new_key)) == (True, 200)
    assert new_pod["metadata"]["uid"] != old_pod["metadata"]["uid"]


@pytest.mark.disruptive
@pytest.mark.last(2)  # kube-proxy and CoreDNS may still lag when it ends
@pytest.mark.timeout(600)
@pytest.mark.repeats(42, bench=60)  # seconds, more than the 40 for which a review is trusted
def test_the_api_server_away_and_a_deletion_missed(cluster, repeats):
    cluster.deploy("echo", echo(scaling={"max": 1}))
    cluster.deploy("doomed", {"SKILL.md": "---\ndescription: Goes unseen.\n---\n"})
    gateways = platform.pods("gateway")
    frozen = platform.container(gateways[0])

    def ask(pod, path):
        url = f"http://{pod['status']['podIP']}:8080{path}"
        return httpx.get(url, headers=cluster.headers, **PLAIN_HTTP)

    doomed = f"{cluster.prefix}/skills/doomed/health"
    assert {ask(pod, doomed).status_code for pod in gateways} == {200}
    with light(cluster) as calls:
        testbed("apiserver", "stop")
        try:
            wait_for(lambda: ask(gateways[0], "/healthz").json()["stale_seconds"] >= repeats)
            testbed("ctr", "tasks", "pause", frozen)
        finally:
            testbed("apiserver", "start")
        try:
            cluster.kubectl("delete", "configmap/doomed", "skill/doomed")
        finally:
            testbed("ctr", "tasks", "resume", frozen)
        wait_for(lambda: {ask(pod, doomed).status_code for pod in gateways} == {404})
        # Each of its watches comes back by itself.
        wait_for(lambda: ask(gateways[0], "/healthz").json()["stale_seconds"] == 0)
        cluster.deploy("guide", {"SKILL.md": "---\ndescription: Needs a leader.\n---\n"})
    assert calls.failures == []
    # The kubelet backs off for up to a minute before it watches again, and as long before it lists.
    cluster.put("echo", echo(2, scaling={"max": 1}))
    wait_for(lambda: cluster.output("echo", {"id": "a"})["edition"] == 2, timeout=120 + 90)
