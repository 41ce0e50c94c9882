"""A list shows what RBAC grants, and costs no review for a skill that it does not grant."""

import pytest

from tests.harness import platform
from tests.harness.waiting import wait_for

RBAC = "rbac.authorization.k8s.io/v1"


def reviews():
    return sum(platform.writes(p).get("subjectaccessreviews", 0) for p in platform.pods("gateway"))


@pytest.mark.disruptive  # it counts the reviews of all callers
def test_grants_show_with_one_review_for_each_binding(cluster):
    for number in range(5):
        cluster.put(f"guide-{number}", {"SKILL.md": "---\ndescription: A guide.\n---\nRead.\n"})
    wait_for(lambda: len(cluster.catalog()) == 5)
    rule = {"apiGroups": ["skill-operator.dev"], "resources": ["skills/invoke"], "verbs": ["*"]}
    cluster.apply(RBAC, "Role", "two", rules=[rule | {"resourceNames": ["guide-1", "guide-3"]}])
    callers = {name: cluster.caller(name) for name in ("stranger", "named", "member")}
    for name, role in (("named", "--role=two"), ("member", "--clusterrole=skill-invoker")):
        account = f"--serviceaccount={cluster.namespace}:{name}"
        cluster.kubectl("create", "rolebinding", name, role, account)

    def listed(name):
        before, reply = reviews(), cluster.http.get("/skills", headers=callers[name])
        return {skill["name"] for skill in reply.json()["skills"]}, reviews() - before

    assert listed("stranger") == (set(), 1)
    assert listed("named") == ({"guide-1", "guide-3"}, 2)
    assert listed("member") == (set(cluster.catalog()), 2)
