"""The operator's own pods, for tests that disturb them."""

import json
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from tests.harness import api
from tests.harness.cluster import SYSTEM, find_gateway
from tests.harness.commands import SKILLCTL, helm, kubectl, testbed
from tests.harness.site import PLAIN_HTTP
from tests.harness.waiting import wait_for

CHART = "charts/skill-operator"
LEASE = "lease/skill-controller"
_to_restore = []


def pods(component):
    selector = f"app.kubernetes.io/component={component}"
    found = api.get("pods", SYSTEM, labels=selector)["items"]
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def lease():
    return api.get(LEASE, SYSTEM)["spec"]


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


def crash_leader(*, free_lease=True):
    """Kills the leader outright, and for good. Unless its Lease is freed, it must be waited out."""
    pod = leader()
    name = pod["metadata"]["name"]
    crash(pod)
    kubectl("delete", "pod", name, "-n", SYSTEM, "--wait=false")
    if free_lease:
        holder = "/spec/holderIdentity"
        patch = [
            {"op": "test", "path": holder, "value": name},
            {"op": "replace", "path": holder, "value": ""},
        ]
        with suppress(AssertionError):  # another controller leads already
            kubectl("patch", LEASE, "-n", SYSTEM, "--type=json", "-p", json.dumps(patch))
    return name


def wait_healthy():
    for component in ("controller", "gateway"):
        kubectl("rollout", "status", f"deployment/skill-{component}", "-n", SYSTEM)


def values():
    return json.loads(helm("get", "values", "skill-operator", "-n", SYSTEM, "-o", "json"))


def restore_later():
    """Returns the release's values, to which `restore` will return."""
    if not _to_restore:
        _to_restore.append(values())
    return _to_restore[0]


def restore():
    """Runs before the next test that needs the usual values, so that no upgrade is wasted."""
    if _to_restore:
        upgrade(json.dumps(_to_restore.pop()))


@contextmanager
def reconfigured(**changes):
    """The release with other values, for the rest of this test."""
    upgrade(json.dumps(restore_later()), json.dumps(changes))
    yield


def upgrade(*texts):
    with TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.json") for number in range(len(texts))]
        for file, text in zip(files, texts, strict=True):
            file.write_text(text)
        release = "skill-operator", CHART, "-n", SYSTEM
        helm(
            "upgrade",
            "--install",
            "--force-conflicts",
            *release,
            *(f"--values={file}" for file in files),
            "--wait",
        )
    wait_replaced()


def wait_replaced():
    """Until the last old pod has gone, it may be the leader."""
    wait_for(lambda: not being_deleted("pods", SYSTEM))


def being_deleted(kind, namespace=None):
    found = (item["metadata"] for item in api.get(kind, namespace)["items"])
    return [metadata["name"] for metadata in found if "deletionTimestamp" in metadata]


def remove():
    """Leaves the cluster as if the operator had never been installed."""
    helm("uninstall", "skill-operator", "-n", SYSTEM, "--ignore-not-found", "--wait")
    crds = [name for name in kubectl("get", "crds", "-o", "name").split() if "skill-op" in name]
    kubectl("delete", f"namespace/{SYSTEM}", *crds, "--ignore-not-found")
    find_gateway.cache_clear()


def doctor():
    """The verdict and the message of each check."""
    command = SKILLCTL, "doctor", "--no-probe", "--json"
    findings = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    return {found["check"]: (found["verdict"], found["message"]) for found in findings}


def metrics(pod):
    return httpx.get(f"http://{pod['status']['podIP']}:9090/metrics", **PLAIN_HTTP).text


def writes(pod):
    counts = re.findall(r'(?m)^skill_api_writes_total\{resource="(.*)"\} (\S+)', metrics(pod))
    return {name: float(count) for name, count in counts}


def has_reconciled(pod, count):
    text = metrics(pod)
    done = re.search(r'skill_reconcile_seconds_count\{kind="Skill",outcome="ok"\} (\S+)', text)
    return bool(done and float(done[1]) >= count and 'queue_depth{kind="Skill"} 0.0' in text)
