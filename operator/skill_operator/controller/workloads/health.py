"""Judges from a revision's Deployment, pods and runs whether its pods can start. It is pure."""

import re
from contextlib import suppress

from skill_operator.api.lock import InstallReport
from skill_operator.api.names import RUN_LABEL, WARM_LABEL
from skill_operator.api.revision import Revision
from skill_operator.base.clock import seconds_since
from skill_operator.kube.cached.children import CachedDeployment
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.cached.run import CachedRun
from skill_operator.rollout.model import ObservedRevision
from skill_operator.rollout.state import Reason, because

_START_SECONDS = 90
"""Calls wait this long for a pod, so a slower start is an outage."""
_NO_ROOM = re.compile(r"exceeded quota|Unschedulable: .*(Insufficient|Too many pods)")
_ABOUT_A_POD = re.compile(r'pods "[^"]*" is forbidden|Unschedulable')
_NOT_STARTED = ("image_pull_failed", "quota_exceeded", "cannot_start")


def pods_fail(revision: Revision, cause: str) -> Reason:
    where = f"{revision.contract.document}:1"
    return because("PodsFailing", f"{where}: the pods of {revision.name} fail: {cause}")


def lacks_room_for_pod(cause: str) -> bool:
    """Says whether the end of other pods would help. It would not for a quota on Deployments."""
    return bool(_NO_ROOM.search(cause) and _ABOUT_A_POD.search(cause))


def assess(
    revision: Revision,
    deployment: CachedDeployment | None,
    all_pods: list[CachedPod],
    runs: list[CachedRun],
    *,
    fault: Reason | None,
    routed: bool,
    now: float,
    replaces: bool = False,
) -> ObservedRevision:
    """Describes a revision's workload to the rollout step.

    `all_pods` include those of its Jobs. `fault` is what kept its objects from being made.
    `replaces` says that it takes no calls yet, and that another revision does.
    """
    pods = [pod for pod in all_pods if not pod.label(RUN_LABEL)]
    # An evicted pod stays listed beside its replacement.
    staying = [pod for pod in pods if not (pod.terminating or pod.ended)]
    causes: list[str | None] = []
    if deployment and deployment.replicas:
        causes.append(deployment.replica_failure)
        causes += [str(pod.fault) for pod in staying if pod.fault]
        if routed:
            causes += [_slow_start(pod, now) for pod in staying]
    if routed and revision.mode == "job":
        causes.append(_last_job_fault(runs))
    first_cause = next(filter(None, causes), None)
    if first_cause and not fault:
        fault = pods_fail(revision, first_cause)
    if needs_own_pod := bool(fault and replaces):
        staying = [pod for pod in staying if not pod.label(WARM_LABEL)]
    return ObservedRevision(
        revision,
        replicas=deployment.replicas if deployment else 0,
        ready=sum(pod.ready or (pod.running and not pod.restarts) for pod in staying),
        fault=fault,
        lacks_room=bool(fault and _NO_ROOM.search(fault.message)),
        needs_own_pod=needs_own_pod,
        pods=sum(not pod.ended for pod in pods),
        has_runs=any(not run.status.finished for run in runs),
        install_report=_install_report([pod for pod in all_pods if not pod.terminating]),
    )


def _install_report(pods: list[CachedPod]) -> InstallReport | None:
    """Adds up the reports of the pods' installers, so that what any pod lacks is shown."""
    reports = []
    for message in (message for pod in pods for message in pod.init_messages):
        with suppress(ValueError):
            reports.append(InstallReport.model_validate_json(message, extra="ignore"))
    if not reports:
        return None
    probed = [report.absent for report in reports if report.absent is not None]
    return InstallReport(
        failures={key: why for report in reports for key, why in report.failures.items()},
        provided=sorted({name for report in reports for name in report.provided}),
        absent=sorted(set().union(*probed)) if probed else None,
    )


def _slow_start(pod: CachedPod, now: float) -> str | None:
    if pod.running or pod.restarts or seconds_since(pod.metadata.created_at, now) < _START_SECONDS:
        return None
    return f"{pod.key.name} has not started in {_START_SECONDS} s"


def _last_job_fault(runs: list[CachedRun]) -> str | None:
    """Says why the last run got no pod. A Job skill has no standing pod that could show it."""
    statuses = [run.status for run in runs]
    if any(status.phase == "Running" for status in statuses):
        return None
    tried = [status for status in statuses if status.finished and status.start_time]
    last = max(tried, key=lambda status: status.completion_time or "", default=None)
    if last and last.error and last.error.kind in _NOT_STARTED and not last.pod:
        return f"its last run could not start: {last.error.message}"
    return None
