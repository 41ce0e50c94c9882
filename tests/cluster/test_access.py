"""Who may call a skill, and how little the platform's own accounts may do."""

import json

from tests.harness.cluster import SYSTEM
from tests.harness.commands import kubectl
from tests.harness.site import refusal
from tests.harness.skills import echo


def test_a_private_skill_needs_a_token_and_a_grant(cluster):
    cluster.deploy("echo", echo())
    for account in ("stranger", "agent"):
        cluster.kubectl("create", "serviceaccount", account)
    grant = ["--clusterrole=skill-invoker", f"--serviceaccount={cluster.namespace}:agent"]
    cluster.kubectl("create", "rolebinding", "agent", *grant)

    def call_as(account, *options):
        token = cluster.kubectl("create", "token", account, *options).strip()
        return cluster.call("echo", {"id": "a"}, {"Authorization": f"Bearer {token}"})

    with cluster.connect() as anonymous:
        del anonymous.headers["Authorization"]
        assert refusal(anonymous.post("/skills/echo", json={"id": "a"})) == (401, "unauthenticated")
    assert refusal(call_as("agent")) == (401, "unauthenticated")
    assert refusal(call_as("stranger", "--audience=skill-operator")) == (404, "not_found")
    assert call_as("agent", "--audience=skill-operator").status_code == 200


def allowed(account, verb, resource, namespace):
    name, _, group = resource.partition(".")
    action = {"verb": verb, "resource": name, "group": group, "namespace": namespace}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": f"system:serviceaccount:{SYSTEM}:{account}", "resourceAttributes": action},
    }
    answer = kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(review))
    return json.loads(answer)["status"]["allowed"]


def test_the_platform_lacks_dangerous_rights():
    roles = "roles.rbac.authorization.k8s.io"
    assert allowed("skill-controller", "create", roles, "default")
    assert not allowed("skill-controller", "escalate", roles, "default")
    assert not allowed("skill-controller", "bind", roles, "default")
    assert not allowed("skill-gateway", "create", "pods", "default")
    for account in ("skill-controller", "skill-gateway", "skill-caller"):
        assert not allowed(account, "get", "secrets", "default")
        assert not allowed(account, "list", "secrets", SYSTEM)
