"""A revision's first pod comes from the namespace's warm pool, and gives way to its Deployment."""

import json
from contextlib import closing

import pytest

from tests.harness import api, index, platform
from tests.harness.cluster import SKILL_LABEL, ClusterSite
from tests.harness.load import load
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

pytestmark = pytest.mark.cluster
WARM_LABEL = "skill-operator.dev/warm"
WHERE = "import socket\nprint(socket.gethostname())\n"


@pytest.fixture
def site(adopt):
    """The tests' values give a pool only to namespaces with this prefix."""
    return adopt(ClusterSite("warm"))


def script(code=WHERE, **files):
    return {"SKILL.md": "---\ndescription: Names its pod.\n---\n", "where.py": code, **files}


def answering_pod(site, name):
    return site.output(name, {"script": "where.py"})["stdout"].strip()


def waiting(site):
    pods = site.get("pods", labels=f"{WARM_LABEL},!{SKILL_LABEL}")["items"]
    return {
        pod["metadata"]["name"]: pod
        for pod in pods
        if any(each["ready"] for each in pod["status"].get("containerStatuses", []))
        if "deletionTimestamp" not in pod["metadata"]
    }


def limit(site, resource, count):
    site.apply("v1", "ResourceQuota", "none", spec={"hard": {resource: str(count)}})
    wait_for(lambda: site.get("resourcequota/none")["status"].get("used"))


def forbid_deployments(site):
    """Keeps a revision on its warm pod for as long as the test wants to look at it."""
    limit(site, "count/deployments.apps", 0)


def test_a_warm_pod_serves_one_revision_until_its_deployment_is_ready(site):
    site.provide({"first": script(), "second": script()})
    pool = wait_for(lambda: len(pool := waiting(site)) == 2 and pool)
    forbid_deployments(site)

    first, second = answering_pod(site, "first"), answering_pod(site, "second")
    assert {first, second} == pool.keys()
    [claimed] = site.children("pods", "first")
    assert claimed["spec"]["restartPolicy"] == "Never"
    assert [owner["name"] for owner in claimed["metadata"]["ownerReferences"]] == ["first"]
    assert platform.doctor()["key"][0] == "ok"

    with load(site, "first", lambda _: {"script": "where.py"}, connections=4, rate=12) as calls:
        api.delete("resourcequota/none", site.namespace)
        wait_for(lambda: not api.get(f"pod/{first}", site.namespace, missing_ok=True))
    assert calls.failures == []
    [own] = site.children("pods", "first")
    assert answering_pod(site, "first") == own["metadata"]["name"]
    limits = (pod["spec"]["containers"][0]["resources"]["limits"] for pod in (own, claimed))
    assert next(limits) == next(limits)
    assert not wait_for(lambda: waiting(site)).keys() & pool.keys()

    site.kubectl("delete", "configmaps,skills", "first", "second")
    wait_for(lambda: not site.get("pods", labels=WARM_LABEL)["items"])


def test_edits_through_the_pool_fail_no_call_and_a_bad_one_is_held(site):
    one_pod = {"scaling": {"max": 1}}
    site.deploy("echo", echo(1), one_pod)
    with load(site, "echo", connections=8, rate=24) as calls:
        [warm] = wait_for(lambda: waiting(site))
        site.deploy("echo", echo(2), one_pod)
        assert warm not in waiting(site)
        wait_for(lambda: waiting(site))
        site.put("echo", echo("1 / 0"), settings=one_pod)
        site.wait_stalled("echo", "CheckFailed")
        wait_for(lambda: len(site.children("pods", "echo")) == 1)
    assert calls.failures == []
    assert site.output("echo", {"id": "a"})["edition"] == 2


def test_a_lost_warm_pod_leaves_the_call_to_the_deployment(site):
    site.deploy("first", script())
    [warm] = wait_for(lambda: waiting(site))
    forbid_deployments(site)
    assert answering_pod(site, "first") == warm
    api.delete("resourcequota/none", site.namespace)
    site.kubectl("delete", "pod", warm)
    assert not answering_pod(site, "first").startswith("skill-warm-")


def test_a_warm_pod_installs_packages_and_a_grant_gets_none(site):
    with index.cluster_port() as port, closing(index.OpenIndex(port)) as packages:
        packages.files |= index.wheel("solo", "1.0")
        site.grant(network={"internet": True})
        site.deploy("plain", script())
        [warm] = wait_for(lambda: waiting(site))
        site.deploy("granted", script(), {"permissions": {"network": True}})
        assert warm in waiting(site)
        forbid_deployments(site)
        site.put("packaged", script("import solo\n" + WHERE, **{"requirements.txt": "solo\n"}))
        wait_for(lambda: site.health("packaged").get("serving"))
        assert answering_pod(site, "packaged").startswith("skill-warm-")


def test_an_edit_whose_own_pods_are_refused_leaves_the_old_revision_serving(site):
    awake = {"scaling": {"min": 1, "max": 1}}
    site.deploy("echo", echo(1), awake)
    wait_for(lambda: site.children("deployments", "echo") and waiting(site))
    forbid_deployments(site)
    with load(site, "echo", connections=4, rate=12) as calls:
        site.put("echo", echo(2), settings=awake)
        site.wait_stalled("echo", "CannotCreate")
        wait_for(lambda: not site.get("pods", labels=f"{WARM_LABEL},{SKILL_LABEL}")["items"])
    assert {json.loads(call.text)["edition"] for call in calls} == {1}
    api.delete("resourcequota/none", site.namespace)
    wait_for(lambda: site.output("echo", {"id": "a"})["edition"] == 2)


@pytest.mark.parametrize("settings", [{"concurrency": False}, {"mode": "job"}])
def test_waiting_pods_give_their_room_to_a_pod_that_is_needed(site, settings):
    site.provide({"first": script(), "second": script()})
    site.deploy("own", script(), settings)
    wait_for(lambda: len(waiting(site)) == 2)
    limit(site, "pods", 2)
    assert not answering_pod(site, "own").startswith("skill-warm-")
    wait_for(lambda: waiting(site))
