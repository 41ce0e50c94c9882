"""The Job of a SkillRun."""

import math
from collections.abc import Mapping
from dataclasses import replace

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.controller.resources.metadata import labels
from skill_operator.controller.resources.pod import pod_template
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.kinds import JOB, RUN, Object, owner_reference

LONGEST_START = 900
_LONGEST_WAIT = 3600
"""For its turn under `concurrency: false`, and for a controller to collect the result."""
_FINISHED_SECONDS = 60
_JOB_LABEL = f"{names.GROUP}/job"


def deadline(revision: Revision) -> int:
    """Seconds after which Kubernetes ends the Job, even if the operator is gone."""
    return LONGEST_START + math.ceil(revision.longest_call) + _LONGEST_WAIT


def job_name(run: CachedRun) -> str:
    return names.derived_name(run.skill, run.uid, length=16)


def with_job_token(revision: Revision, pod_labels: Mapping[str, str]) -> Revision:
    """With a token of the Job's own, so that a reused address never leads to another run."""
    return replace(revision, uid=f"{revision.namespace}/{pod_labels.get(_JOB_LABEL)}")


def job(run: CachedRun, revision: Revision, platform: Platform, key: bytes) -> Object:
    name, uid = run.key.name, run.uid
    marks = labels(revision) | {names.RUN_LABEL: name, _JOB_LABEL: job_name(run)}
    own = {"metadata": {"labels": marks}}
    template = pod_template(with_job_token(revision, marks), platform, key, once=True)
    metadata = {
        "namespace": revision.namespace,
        "name": job_name(run),
        "labels": marks,
        "ownerReferences": [owner_reference(RUN, name, uid)],
    }
    spec = {
        "backoffLimit": 0,
        "activeDeadlineSeconds": deadline(revision),
        "ttlSecondsAfterFinished": _FINISHED_SECONDS,
        "template": template | own,
    }
    return JOB.new(metadata, spec=spec)
