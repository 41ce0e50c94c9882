"""What a Pod's status means to those who dial it."""

from skill_operator.kube.kinds import Object
from skill_operator.kube.store import slim

_STARTING = ("ContainerCreating", "PodInitializing")
_TOKEN_OPTION = "--token-hash="


def slim_pod(pod: Object) -> Object:
    """`address` is set while it may be dialled, `fault` while it cannot start."""
    status = pod.get("status", {})
    conditions = {found["type"]: found for found in status.get("conditions", [])}
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    ended = status.get("phase") in ("Succeeded", "Failed")
    address = None if ended else status.get("podIP")
    disruption = conditions.get("DisruptionTarget") or (status if "reason" in status else {})
    leaving = "deletionTimestamp" in pod["metadata"]
    return slim(
        pod,
        address=f"[{address}]" if address and ":" in address else address,
        ready=conditions.get("Ready", {}).get("status") == "True" and not leaving,
        leaving=leaving,
        running=any("running" in found["state"] for found in status.get("containerStatuses", [])),
        ended=ended,
        evicted=disruption.get("message"),
        restarts=sum(container.get("restartCount", 0) for container in containers),
        fault=_fault(conditions, containers),
        token_hash=_token_hash(pod),
    )


def _token_hash(pod: Object) -> str | None:
    for container in pod.get("spec", {}).get("containers", []):
        for word in container.get("command", []):
            if word.startswith(_TOKEN_OPTION):
                return str(word.removeprefix(_TOKEN_OPTION))
    return None


def _fault(conditions: dict[str, Object], containers: list[Object]) -> Object | None:
    scheduled = conditions.get("PodScheduled", {})
    if scheduled.get("reason") == "Unschedulable":
        return {"reason": "Unschedulable", "message": scheduled.get("message", "")}
    for container in containers:
        waiting = container["state"].get("waiting")
        ended = container["state"].get("terminated")
        if waiting and waiting.get("reason") == "CrashLoopBackOff":
            ended = container.get("lastState", {}).get("terminated")
        if ended and ended["exitCode"]:
            detail = ended.get("message", "").strip() or f"exit code {ended['exitCode']}"
            return {"reason": ended.get("reason", "Error"), "message": detail}
        if waiting and not ended and waiting.get("reason") not in _STARTING:
            return {"reason": waiting.get("reason"), "message": waiting.get("message", "")}
    return None
