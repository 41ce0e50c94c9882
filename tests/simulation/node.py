"""What Kubernetes and the runners do: collect garbage, run pods within a quota, and answer."""

import asyncio
import itertools
import json
import time

from skill_operator.api import names
from skill_operator.calls.runner_client import NotStarted, RunnerClient
from skill_operator.kube.kinds import label

_START_SECONDS, _STOP_SECONDS = 0.5, 1
_OWNED = ("skillrevisions", "deployments", "configmaps", "jobs", "pods")


class Node:
    def __init__(self, api):
        self._api, self._numbers, self._due = api, itertools.count(1), {}
        self._changed = asyncio.Event()
        self.most_pods = None
        self.unstartable, self.failing_check = set(), set()
        self.last_running = {}
        """When each revision last had a running pod."""
        self.starts = {}
        """The pods in which each run has started."""
        self.answer = lambda body: b'{"output":{"edition":1},"seconds":2}\n'
        """Gives a runner's last line for a call."""
        self.answers = {}
        self.loads = {}
        """The assignments that each pod of the warm pool was sent."""
        api.listeners.append(lambda *_: self._changed.set())

    async def run(self):
        while True:
            self._changed.clear()
            self._collect_garbage()
            for pod in self._api.all("pods"):
                self._advance(pod)
            for plural, scale in (("deployments", self._scale), ("jobs", self._start_job)):
                for body in self._api.all(plural):
                    scale(body)
            await asyncio.sleep(0.25)
            if not self._due:
                await self._changed.wait()

    def set_quota(self, most_pods):
        self.most_pods = most_pods
        self._changed.set()

    def running(self, revision):
        return [pod for pod in self._api.all("pods") if _runs(pod) and _revision(pod) == revision]

    def stop(self, pod):
        name = pod["metadata"]["name"]
        if "deletionTimestamp" not in pod["metadata"]:
            self.last_running |= {_revision(pod): time.monotonic()} if _runs(pod) else {}
            self._api.patch("pods", name, {"metadata": {"deletionTimestamp": "2100-01-01T00:00Z"}})
            self._due[name] = time.monotonic() + _STOP_SECONDS

    def _collect_garbage(self):
        alive = {
            one["metadata"]["uid"] for all in self._api.objects.values() for one in all.values()
        }
        for plural in _OWNED:
            for body in self._api.all(plural):
                owners = {owner["uid"] for owner in body["metadata"].get("ownerReferences", [])}
                if owners and not owners & alive and plural == "pods":
                    self.stop(body)
                elif owners and not owners & alive:
                    self._api.delete(plural, body["metadata"]["name"])

    def _advance(self, pod):
        name = pod["metadata"]["name"]
        if "status" not in pod:  # The controller has made it, for the warm pool.
            self._api.patch("pods", name, {"status": {}})
            self._due.setdefault(name, time.monotonic() + _START_SECONDS)
        if self._due.get(name, float("inf")) > time.monotonic():
            return
        del self._due[name]
        if "deletionTimestamp" in pod["metadata"]:
            self._api.delete("pods", name)
        elif _revision(pod) in self.unstartable:
            state = {"waiting": {"reason": "ErrImagePull", "message": "no such image"}}
            self._api.patch("pods", name, {"status": {"containerStatuses": [{"state": state}]}})
        else:
            status = {
                "podIP": name,
                "conditions": [{"type": "Ready", "status": "True"}],
                "containerStatuses": [{"state": {"running": {}}}],
            }
            self._api.patch("pods", name, {"status": status})

    def _pods_of(self, owner):
        uid = owner["metadata"]["uid"]
        return [
            p for p in self._api.all("pods") if p["metadata"]["ownerReferences"][0]["uid"] == uid
        ]

    def counted_pods(self):
        return [pod for pod in self._api.all("pods") if not is_warm(pod)]

    def _add_pod(self, owner):
        """False if the quota is full."""
        if self.most_pods is not None and len(self.counted_pods()) >= self.most_pods:
            return False
        name = f"pod-{next(self._numbers)}"
        reference = {field: owner["metadata"][field] for field in ("name", "uid")}
        metadata = {"name": name, "namespace": "team", "ownerReferences": [reference]}
        labels = owner["spec"]["template"]["metadata"]["labels"]
        self._api.create("pods", {"metadata": metadata | {"labels": labels}, "status": {}})
        self._due[name] = time.monotonic() + _START_SECONDS
        return True

    def _scale(self, deployment):
        wanted = deployment["spec"]["replicas"]
        pods = [p for p in self._pods_of(deployment) if "deletionTimestamp" not in p["metadata"]]
        for pod in pods[wanted:]:
            self.stop(pod)
        fits = all(self._add_pod(deployment) for _ in range(wanted - len(pods)))
        refusals = [] if fits else [{"type": "ReplicaFailure", "message": "exceeded quota"}]
        if deployment.get("status", {}).get("conditions", []) != refusals:
            status = {"status": {"conditions": refusals}}
            self._api.patch("deployments", deployment["metadata"]["name"], status)

    def _start_job(self, job):
        """Kubernetes may give a Job a second pod, whatever its backoff limit."""
        if not self._pods_of(job):
            self._add_pod(job)

    def finish_job(self, pod):
        if self._api.get("jobs", name := pod["metadata"]["ownerReferences"][0]["name"]):
            self._api.delete("jobs", name)

    def pod_at(self, address):
        pod = self._api.get("pods", address.partition(":")[0])
        if not pod or not _runs(pod):
            raise NotStarted(absent=True)
        return pod


def _revision(pod):
    return label(pod, names.REVISION_LABEL)


def is_warm(pod):
    return bool(label(pod, names.WARM_LABEL))


def _runs(pod):
    return "podIP" in pod.get("status", {}) and "deletionTimestamp" not in pod["metadata"]


class Runners(RunnerClient):
    """Answers the controller as the runners in the node's pods would."""

    def __init__(self, node):
        super().__init__(b"key")
        self._node = node

    async def _request(self, revision, address, route, headers, body, seconds, lines=None, *_):
        await asyncio.sleep(0.1)
        pod = self._node.pod_at(address)
        if route == "POST /load":
            self._node.loads.setdefault(pod["metadata"]["name"], set()).add(body)
        if is_warm(pod) and pod["metadata"]["name"] not in self._node.loads:
            raise NotStarted(absent=False)
        if route == "POST /call":
            self._node.starts.setdefault(body, set()).add(pod["metadata"]["name"])
            await asyncio.sleep(2)
            self._node.pod_at(address)
            if body not in self._node.answers:
                self._node.answers[body] = self._node.answer(body)
            lines.feed(self._node.answers[body])
            return b""
        if route == "POST /ack":
            self._node.finish_job(pod)
        fails = _revision(pod) in self._node.failing_check
        problems = [{"file": "run.py", "line": 1, "message": "no such module"}] if fails else []
        return json.dumps({"problems": problems, "unenforced": [], "idle": True}).encode()
