"""Turns what Kubernetes says about a run's Job or pod into the error that the run's caller gets."""

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.kube.cached.pod import CachedPod

_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def creation_failure(message: str) -> Failure:
    """Returns the error for a Job or a pod that the API server refused with this message."""
    kind = ErrorKind.QUOTA_EXCEEDED if "quota" in message else ErrorKind.CANNOT_START
    return Failure(kind, message)


def start_failure(pod: CachedPod) -> Failure | None:
    """Returns why the pod does not start, if that is known. The cause may still go away."""
    if not pod.fault:
        return None
    if pod.fault.reason in _IMAGE_REASONS:
        return Failure(ErrorKind.IMAGE_PULL_FAILED, str(pod.fault))
    return Failure(ErrorKind.CANNOT_START, str(pod.fault))


def exit_failure(pod: CachedPod | None, *, was_sent: bool) -> Failure:
    """Returns the error for a pod that has ended, or is gone, without a result.

    `was_sent` says whether the pod may have been sent the run's input.
    """
    effect = "The call may have run in part" if was_sent else "Nothing ran"
    if pod and pod.fault and pod.fault.reason == "OOMKilled":
        return Failure(ErrorKind.OUT_OF_MEMORY, "the container passed its memory limit")
    if not pod or pod.terminating or pod.eviction:
        cause = f": {pod.eviction}" if pod and pod.eviction else ""
        return Failure(ErrorKind.EVICTED, f"the pod was evicted or deleted{cause}. {effect}")
    kind = ErrorKind.LOST if was_sent else ErrorKind.CANNOT_START
    return Failure(kind, f"the pod ended: {pod.fault or 'it exited'}. {effect}")
