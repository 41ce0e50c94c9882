"""The cached form of a Pod: whether it can be called, and why it cannot start."""

from dataclasses import dataclass
from typing import Self

from skill_operator.api.names import PROXY_CONTAINER
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object

_STARTING = ("ContainerCreating", "PodInitializing")
_TOKEN_OPTION = "--token-hash="


@dataclass(frozen=True, slots=True)
class PodFault:
    """Says, in the words of Kubernetes, why a pod does not start or why its container failed."""

    reason: str | None
    message: str

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


@dataclass(frozen=True, slots=True)
class CachedPod(CachedObject):
    address: str | None
    """The IP address as a URL holds it. It is None before the pod has one, and after it ends."""
    ready: bool
    """The readiness probe passes, and the pod is not terminating."""
    running: bool
    ended: bool
    eviction: str | None
    """The message with which the pod was evicted or preempted."""
    restarts: int
    fault: PodFault | None
    token_hash: str | None
    """The hash of the token that the pod's runner accepts."""
    init_messages: tuple[str, ...] = ()
    """The termination messages of its init containers, once all have succeeded."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata, status = Metadata.parse(body), body.get("status", {})
        conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
        containers = status.get("containerStatuses", [])
        all_containers = status.get("initContainerStatuses", []) + containers
        # The proxy is listed among the init containers, but runs on and restarts by itself.
        others = [each for each in all_containers if each.get("name") != PROXY_CONTAINER]
        ended = status.get("phase") in ("Succeeded", "Failed")
        return cls(
            metadata,
            address=None if ended else _address(status),
            ready=conditions.get("Ready", {}).get("status") == "True" and not metadata.deleted_at,
            running=any("running" in container["state"] for container in containers),
            ended=ended,
            eviction=_eviction(conditions, status),
            restarts=sum(container.get("restartCount", 0) for container in others),
            fault=_fault(conditions, others if ended else all_containers),
            token_hash=_token_hash(body),
            init_messages=_init_messages([each for each in others if each not in containers]),
        )

    @property
    def terminating(self) -> bool:
        return self.metadata.deleted_at is not None


def _address(status: Object) -> str | None:
    ip: str | None = status.get("podIP")
    return f"[{ip}]" if ip and ":" in ip else ip


def _eviction(conditions: dict[str, Object], status: Object) -> str | None:
    if "DisruptionTarget" in conditions:
        return conditions["DisruptionTarget"].get("message")
    return status.get("message") if "reason" in status else None


def _init_messages(containers: list[Object]) -> tuple[str, ...]:
    endings = [container["state"].get("terminated", {}) for container in containers]
    if any(ended.get("exitCode") != 0 for ended in endings):
        return ()
    return tuple(ended["message"] for ended in endings if "message" in ended)


def _token_hash(body: Object) -> str | None:
    for container in body.get("spec", {}).get("containers", []):
        for word in container.get("command", []):
            if word.startswith(_TOKEN_OPTION):
                return str(word.removeprefix(_TOKEN_OPTION))
    return None


def _fault(conditions: dict[str, Object], containers: list[Object]) -> PodFault | None:
    scheduled = conditions.get("PodScheduled", {})
    if scheduled.get("reason") == "Unschedulable":
        return PodFault("Unschedulable", scheduled.get("message", ""))
    for container in containers:
        waiting = container["state"].get("waiting")
        ended = container["state"].get("terminated")
        if waiting and waiting.get("reason") == "CrashLoopBackOff":
            ended = container.get("lastState", {}).get("terminated")
        if ended and ended["exitCode"]:
            detail = ended.get("message", "").strip() or f"exit code {ended['exitCode']}"
            return PodFault(ended.get("reason", "Error"), detail)
        if waiting and not ended and waiting.get("reason") not in _STARTING:
            return PodFault(waiting.get("reason"), waiting.get("message", ""))
    return None
