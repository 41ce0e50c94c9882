"""The operator's own pods, for tests that disturb them."""

from tests.harness.cluster import SYSTEM
from tests.harness.commands import kubectl, kubectl_get, testbed
from tests.harness.waiting import wait_for


def pods(component):
    selector = f"app.kubernetes.io/component={component}"
    found = kubectl_get("pods", "-n", SYSTEM, "-l", selector)["items"]
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def lease():
    return kubectl_get("lease/skill-controller", "-n", SYSTEM)["spec"]


def leader():
    def running():
        name = lease()["holderIdentity"]
        [pod] = [pod for pod in pods("controller") if pod["metadata"]["name"] == name] or [None]
        return pod and "running" in pod["status"]["containerStatuses"][0]["state"] and pod

    return wait_for(running)


def crash(pod):
    testbed("kill", pod["status"]["containerStatuses"][0]["containerID"])


def crash_leader():
    """Kills the leader outright, and for good, so that another must wait out its Lease."""
    pod = leader()
    crash(pod)
    kubectl("delete", "pod", pod["metadata"]["name"], "-n", SYSTEM, "--wait=false")
    return pod["metadata"]["name"]


def wait_healthy():
    for component in ("controller", "gateway"):
        kubectl("rollout", "status", f"deployment/skill-{component}", "-n", SYSTEM)
