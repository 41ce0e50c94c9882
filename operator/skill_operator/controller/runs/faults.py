"""Why a run's pod will not start or has ended, as the error that its caller gets. Pure."""

from skill_operator.base.errors import Failure
from skill_operator.kube.kinds import Object

_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def refusal(message: str) -> Failure:
    """For what the API server said when a Job or its pod was to be made."""
    return Failure("quota_exceeded" if "quota" in message else "cannot_start", message)


def obstacle(pod: Object) -> Failure | None:
    """What keeps a pod from starting, and may yet pass."""
    if not (fault := pod["fault"]):
        return None
    kind = "image_pull_failed" if fault["reason"] in _IMAGE else "cannot_start"
    return Failure(kind, f"{fault['reason']}: {fault['message']}")


def ending(pod: Object | None, *, was_sent: bool) -> Failure:
    """For a pod that has ended, or is gone, without a result."""
    ran = "The call may have run in part" if was_sent else "Nothing ran"
    fault = pod and pod["fault"]
    if fault and fault["reason"] == "OOMKilled":
        return Failure("out_of_memory", "the container passed its memory limit")
    if not pod or pod["leaving"] or pod["evicted"]:
        cause = f": {pod['evicted']}" if pod and pod["evicted"] else ""
        return Failure("evicted", f"the pod was evicted or deleted{cause}. {ran}")
    detail = f"{fault['reason']}: {fault['message']}" if fault else "it exited"
    return Failure("lost" if was_sent else "cannot_start", f"the pod ended: {detail}. {ran}")
