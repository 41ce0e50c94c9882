"""Builds the pod of a warm pool, and the assignment that gives its runner a revision."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.base.signing import hashed_token
from skill_operator.contract.settings import Resources
from skill_operator.controller.resources import pod, runtime
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.controller.resources.runtime import ROOT
from skill_operator.kube.kinds import POD, Object, fingerprint
from skill_operator.policy.confinement import runner_config
from skill_operator.policy.resources import PodSize, scratch_size
from skill_operator.policy.warm_pools import may_start_warm

_GRACE_SECONDS = 3600
"""A runner ends as soon as its calls have, so this only bounds the longest one."""
_MAY_BE_EVICTED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}


@dataclass(frozen=True, slots=True)
class PodKind:
    """All in which the pods of revisions with no grants differ. Those of one kind share runners."""

    limits: tuple[tuple[str, str], ...]
    requests: tuple[tuple[str, str], ...]
    scratch: str
    image: str | None
    architecture: str | None
    may_be_unconfined: bool


def kind_of(
    revision: Revision, platform: Platform, size_of: Callable[[Revision], PodSize]
) -> PodKind | None:
    """Returns None for a revision that must wait for a pod of its own."""
    if not may_start_warm(revision) or pod.grace_seconds(revision) > _GRACE_SECONDS:
        return None
    image = runtime.custom_image(revision, platform)
    if revision.awaits_lock or (image and revision.installs_packages):
        return None  # Only the platform's image has the installer's programs.
    resources = size_of(revision).runner
    return PodKind(
        tuple(sorted(resources.limits.items())),
        tuple(sorted(resources.requests.items())),
        scratch_size(revision.settings),
        image,
        revision.architecture,
        pod.may_be_unconfined(revision, platform),
    )


def token_subject(namespace: str, name: str) -> str:
    """Returns what is signed for the token with which a waiting runner takes its assignment."""
    return f"warm/{namespace}/{name}"


def _template(kind: PodKind, platform: Platform) -> Object:
    options = ["--empty", *(["--allow-unconfined"] if kind.may_be_unconfined else [])]
    mounts: dict[str, Object] = {
        runtime.TOOLS: {"emptyDir": {}},
        f"{ROOT}/revision": {"emptyDir": {}},
        f"{ROOT}/scratch": {"emptyDir": {"sizeLimit": kind.scratch}},
    }
    spec = pod.pod_spec(
        platform,
        pod.runner_container(kind.image, platform, options),
        [runtime.copier(platform)] if kind.image else [],
        Resources(limits=dict(kind.limits), requests=dict(kind.requests)),
        mounts,
    )
    spec |= {
        # A new runner would be empty again, in a pod whose labels name a revision.
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
        **runtime.placement(kind.architecture, platform),
    }
    labels, annotations = platform.skill_pods.labels, platform.skill_pods.annotations
    metadata = {"labels": labels | MANAGED, "annotations": _MAY_BE_EVICTED | annotations}
    return {"metadata": metadata, "spec": spec}


def template_hash(kind: PodKind, platform: Platform) -> str:
    """Returns the value of the warm label, which changes with the kind and with the chart."""
    return fingerprint(_template(kind, platform))


def warm_pod(
    kind: PodKind, platform: Platform, signing_key: bytes, namespace: str, name: str
) -> Object:
    template = _template(kind, platform)
    metadata = template["metadata"] | {"namespace": namespace, "name": name}
    metadata["labels"][names.WARM_LABEL] = template_hash(kind, platform)
    token_hash = hashed_token(signing_key, token_subject(namespace, name))
    template["spec"]["containers"][0]["command"].append(f"--token-hash={token_hash}")
    return POD.new(metadata, spec=template["spec"])


def assignment(
    revision: Revision, platform: Platform, signing_key: bytes, size: PodSize, bundle: str
) -> bytes:
    """Puts together what the revision's own pod gets from its spec and from its ConfigMap."""
    installers = [
        {"command": each["command"], "env": {one["name"]: one["value"] for one in each["env"]}}
        for each in runtime.init_containers(revision, platform, signing_key)
        if "env" in each
    ]
    fields = {
        "options": pod.revision_options(revision, platform, signing_key, size),
        "config": runner_config(revision, "python3"),
        "bundle": bundle,
        "installers": installers,
    }
    return json.dumps(fields).encode()
