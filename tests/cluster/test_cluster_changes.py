"""Changes that only a cluster has fail no call either."""

from tests.harness.cluster import SKILL_LABEL
from tests.harness.load import load
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


def test_deleting_the_only_pod(cluster):
    cluster.deploy("echo", echo(scaling={"min": 1, "max": 1}))

    with load(cluster, "echo") as calls:
        cluster.kubectl("delete", "pods", "-l", f"{SKILL_LABEL}=echo")

    assert calls.failures == []


def test_renaming_the_source_configmap(cluster):
    """Argo CD deletes a hash-suffixed ConfigMap before it creates the next one."""
    cluster.deploy("echo", echo(1))
    uid = cluster.get("skill/echo")["metadata"]["uid"]

    with load(cluster, "echo") as calls:
        cluster.kubectl("delete", "configmap", "echo")
        calls.wait_for_more(100)
        cluster.put("echo", echo(2), configmap="echo-renamed")
        wait_for(lambda: cluster.output("echo", {"id": "a"})["edition"] == 2)

    assert calls.failures == []
    skill = cluster.get("skill/echo")
    assert skill["metadata"]["uid"] == uid
    assert skill["spec"]["source"]["configMapRef"]["name"] == "echo-renamed"


def test_a_swap_removes_the_old_pods(cluster):
    cluster.deploy("echo", echo(1))
    [target] = cluster.deploy("echo", echo(2))["traffic"]

    def only_the_new_revision_runs():
        labels = [pod["metadata"]["labels"] for pod in cluster.children("pods", "echo")]
        assert {found["skill-operator.dev/revision"] for found in labels} == {target["revision"]}
        return True

    wait_for(only_the_new_revision_runs)
