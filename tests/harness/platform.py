"""The operator's own pods, for tests that disturb them."""

import json
import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.harness.cluster import SYSTEM
from tests.harness.commands import helm, kubectl, kubectl_get, testbed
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


def container(pod):
    return pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")


def crash(pod):
    """Ends a pod's container with no chance to clean up."""
    testbed("ctr", "tasks", "kill", "--signal=KILL", container(pod))


def crash_leader():
    """Kills the leader outright, and for good, so that another must wait out its Lease."""
    pod = leader()
    crash(pod)
    kubectl("delete", "pod", pod["metadata"]["name"], "-n", SYSTEM, "--wait=false")
    return pod["metadata"]["name"]


def wait_healthy():
    for component in ("controller", "gateway"):
        kubectl("rollout", "status", f"deployment/skill-{component}", "-n", SYSTEM)


@contextmanager
def reconfigured(**values):
    """The release with other values, and afterwards as it was."""
    before = helm("get", "values", "skill-operator", "-n", SYSTEM, "-o", "json")
    try:
        upgrade(before, json.dumps(values))
        yield before
    finally:
        upgrade(before)


def upgrade(*values):
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(values))]
        for file, text in zip(files, values, strict=True):
            file.write_text(text)
        release = "skill-operator", "charts/skill-operator", "-n", SYSTEM
        helm(
            "upgrade",
            "--install",
            "--force-conflicts",
            *release,
            *(f"--values={file}" for file in files),
            "--wait",
        )
    # Until the last old pod has gone, it may be the leader.
    wait_for(lambda: "Terminating" not in kubectl("get", "pods", "-n", SYSTEM))


def metrics(pod):
    return httpx.get(
        f"http://{pod['status']['podIP']}:9090/metrics", trust_env=False, timeout=60
    ).text


def writes(pod):
    counts = re.findall(r'(?m)^skill_api_writes_total\{resource="(.*)"\} (\S+)', metrics(pod))
    return {name: float(count) for name, count in counts}


def has_reconciled(pod, count):
    text = metrics(pod)
    done = re.search(r'skill_reconcile_seconds_count\{kind="Skill",outcome="ok"\} (\S+)', text)
    return bool(done and float(done[1]) >= count and 'queue_depth{kind="Skill"} 0.0' in text)
