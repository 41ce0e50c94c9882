"""What a SkillPolicy grants reaches the skill, and nothing else does."""

import json

import pytest

from tests.harness.cluster import ClusterSite
from tests.harness.site import body_of, refusal
from tests.harness.skills import probe
from tests.harness.waiting import wait_for

PODS = [{"resources": ["pods"], "verbs": ["get", "list"]}]
CANARY = {"enabled": True, "traffic_percent": 50, "hash_field": "id"}


def listing(cluster, kind="pods", namespace=None):
    return f"api('/api/v1/namespaces/{namespace or cluster.namespace}/{kind}')"


def test_rules_are_refused_then_granted_then_taken_away(cluster):
    cluster.deploy("probe", probe())
    assert cluster.probe(listing(cluster)) == "FileNotFoundError"

    cluster.grant(kubernetes=[{"resources": ["pods"], "verbs": ["get"]}])
    cluster.put("probe", probe(permissions={"kubernetes": PODS}))
    assert cluster.wait_stalled("probe", "NotPermitted")["message"].endswith(
        "kubernetes: list pods"
    )
    assert cluster.probe(listing(cluster)) == "FileNotFoundError"
    assert cluster.children("roles", "probe") == []

    cluster.grant(kubernetes=PODS)
    cluster.wait_ready("probe")
    assert cluster.probe(listing(cluster)) == "200"
    assert cluster.probe(listing(cluster, "secrets")) == "403"
    assert cluster.probe(listing(cluster, namespace="default")) == "403"

    cluster.grant()
    assert not cluster.wait_stalled("probe", "NotPermitted")["serving"]
    assert refusal(cluster.call("probe", {"code": "1"})) == (503, "unavailable")
    wait_for(lambda: not cluster.children("pods,roles,rolebindings,networkpolicies", "probe"))


def test_a_canarys_rights_stay_with_it_and_go_with_it(cluster):
    cluster.grant(kubernetes=PODS)
    cluster.deploy("probe", probe())
    cluster.deploy("probe", probe(permissions={"kubernetes": PODS}, canary=CANARY))

    def by_track():
        replies = [
            cluster.call("probe", {"code": listing(cluster), "id": str(n)}) for n in range(12)
        ]
        return {(reply.headers["X-Skill-Track"], body_of(reply)["result"]) for reply in replies}

    wait_for(lambda: by_track() == {("stable", "FileNotFoundError"), ("canary", "200")})
    cluster.deploy("probe", probe())
    wait_for(lambda: not cluster.children("roles,rolebindings,serviceaccounts", "probe"))


def test_the_chart_writes_a_policy_and_gives_the_controller_its_rights(adopt):
    cluster = adopt(ClusterSite("chart"))
    cluster.kubectl("delete", "skillpolicy/from-the-chart", "--wait=false")  # it comes back
    rules = [{"resources": ["services"], "verbs": ["list"]}]
    cluster.deploy("probe", probe(permissions={"kubernetes": rules}))
    assert cluster.probe(listing(cluster, "services")) == "200"

    beyond = [{"resources": ["secrets"], "verbs": ["list"]}]
    cluster.grant(kubernetes=beyond)
    cluster.put("probe", probe(permissions={"kubernetes": beyond}))
    assert "not currently held" in cluster.wait_stalled("probe", "CannotCreate")["message"]
    assert cluster.probe(listing(cluster, "secrets")) == "403"


def test_a_typo_in_a_policy_is_refused_or_named(cluster):
    cluster.grant(maxResources={"cpu": 0.5, "memory": "4Gi", "pods": 5})
    for typo, cause in (
        ({"maxResources": {"memory": "4GB"}}, "maxResources.memory"),
        ({"network": {"peers": [{"cidr": "10.0.0.300/8"}]}}, "cidr"),
        ({"network": {"peers": [{"ports": [5432]}]}}, "Required value"),
    ):
        with pytest.raises(AssertionError, match=cause):
            cluster.grant(**typo)

    cluster.grant(permissions=["a"], network={"peers": [{"cidr": "10.0.0.1/8"}]})
    cluster.put("probe", probe(required_permissions=["a"]))
    wait_for(
        lambda: "network.peers.0.cidr" in cluster.wait_stalled("probe", "NotPermitted")["message"]
    )


def test_a_named_service_account(cluster):
    cluster.grant(serviceAccounts=["reader"])
    cluster.kubectl("create", "serviceaccount", "reader")
    account = f"--serviceaccount={cluster.namespace}:reader"
    cluster.kubectl("create", "role", "reader", "--verb=list", "--resource=services")
    cluster.kubectl("create", "rolebinding", "reader", "--role=reader", account)
    cluster.deploy("probe", probe(service_account="reader"))
    assert cluster.probe(listing(cluster, "services")) == "200"
    assert cluster.children("roles", "probe") == []


def test_hand_edits_are_reverted(cluster):
    cluster.grant(kubernetes=PODS)
    [share] = cluster.deploy("probe", probe(permissions={"kubernetes": PODS}))["traffic"]
    for kind, part, edit in [
        ("role", "rules", {"op": "add", "path": "/rules/0/verbs/-", "value": "delete"}),
        ("networkpolicy", "spec", {"op": "add", "path": "/spec/egress/-", "value": {}}),
        ("deployment", "spec", {"op": "add", "path": "/spec/template/spec/hostname", "value": "x"}),
        ("deployment", "metadata", {"op": "remove", "path": "/metadata/labels"}),
    ]:
        name = f"{kind}/{share['revision']}"

        def state(name=name, part=part):
            found = cluster.get(name)[part]
            return found.get("labels") if part == "metadata" else found

        before = state()
        cluster.kubectl("patch", name, "--type=json", "-p", json.dumps([edit]))
        wait_for(lambda state=state, before=before: state() == before)


def test_an_object_of_someone_elses_is_never_overwritten(cluster):
    spec = {"podSelector": {"matchLabels": {"app": "mine"}}, "policyTypes": ["Ingress"]}
    cluster.apply("networking.k8s.io/v1", "NetworkPolicy", "skill-sandbox", spec=spec)
    cluster.put("probe", probe())
    assert "not the operator's" in cluster.wait_stalled("probe", "CannotCreate")["message"]
    assert cluster.get("networkpolicy/skill-sandbox")["spec"] == spec

    cluster.kubectl("delete", "networkpolicy/skill-sandbox")
    cluster.wait_ready("probe")


def test_a_finalizer_keeps_no_deleted_skill_running(cluster):
    cluster.deploy("probe", probe())
    hold = {"metadata": {"finalizers": ["example.com/hold"]}}
    cluster.kubectl("patch", "skill/probe", "--type=merge", "-p", json.dumps(hold))
    cluster.kubectl("delete", "configmap/probe", "skill/probe", "--wait=false")
    wait_for(lambda: not cluster.children("deployments", "probe"))
    wait_for(lambda: cluster.call("probe", {"code": "1"}).status_code == 404)
    cluster.kubectl(
        "patch", "skill/probe", "--type=merge", "-p", '{"metadata": {"finalizers": null}}'
    )


def test_a_bad_settings_annotation_is_refused_and_the_skill_serves_on(cluster):
    cluster.deploy("probe", probe())
    for text, cause in (("[" * 50_000, "nest"), ("{timout: 1}", "timout")):
        cluster.kubectl(
            "annotate", "--overwrite", "configmap/probe", f"skill-operator.dev/settings={text}"
        )
        wait_for(
            lambda cause=cause: cause in cluster.wait_stalled("probe", "InvalidSource")["message"]
        )
    assert cluster.probe("1") == "1"
