"""Why a run's pod will not start or has ended, as the error that its caller gets. Pure."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.kube.cached.pod import CachedPod

_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def creation_failure(message: str) -> Failure:
    """For what the API server said when a Job or its pod was to be made."""
    return Failure(
        ErrorKind.QUOTA_EXCEEDED if "quota" in message else ErrorKind.CANNOT_START, message
    )


def start_failure(pod: CachedPod) -> Failure | None:
    """What keeps a pod from starting, and may yet pass."""
    if not (fault := pod.fault):
        return None
    kind = ErrorKind.IMAGE_PULL_FAILED if fault.reason in _IMAGE else ErrorKind.CANNOT_START
    return Failure(kind, f"{fault.reason}: {fault.message}")


def exit_failure(pod: CachedPod | None, *, was_sent: bool) -> Failure:
    """For a pod that has ended, or is gone, without a result."""
    ran = "The call may have run in part" if was_sent else "Nothing ran"
    fault = pod.fault if pod else None
    if fault and fault.reason == "OOMKilled":
        return Failure(ErrorKind.OUT_OF_MEMORY, "the container passed its memory limit")
    if not pod or pod.terminating or pod.eviction:
        cause = f": {pod.eviction}" if pod and pod.eviction else ""
        return Failure(ErrorKind.EVICTED, f"the pod was evicted or deleted{cause}. {ran}")
    detail = f"{fault.reason}: {fault.message}" if fault else "it exited"
    return Failure(
        ErrorKind.LOST if was_sent else ErrorKind.CANNOT_START, f"the pod ended: {detail}. {ran}"
    )
