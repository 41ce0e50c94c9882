"""Builds the locked-down pod in which a revision's runner runs."""

import math
from dataclasses import dataclass, field

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.base.signing import hashed_token
from skill_operator.contract.grants.permissions import Permissions
from skill_operator.contract.settings import Resources
from skill_operator.controller.resources import proxy, runtime
from skill_operator.controller.resources.code import checksum, code_name
from skill_operator.controller.resources.metadata import labels
from skill_operator.controller.resources.rbac import account_name
from skill_operator.controller.resources.runtime import ROOT
from skill_operator.kube.kinds import Object, fingerprint
from skill_operator.policy.grants import Ceiling
from skill_operator.policy.pod_security import (
    CONTAINER_SECURITY_CONTEXT,
    pod_security_context,
    secret_mode,
)
from skill_operator.policy.resources import Bounds, PodSize, pod_size, scratch_size
from skill_operator.registry.relay import Layer

_DRAIN_SECONDS = 15


@dataclass(frozen=True)
class Surroundings:
    """What the namespace means for a revision's pods."""

    bounds: Bounds = field(default_factory=Bounds)
    one_node_claims: list[str] = field(default_factory=list)
    """Those of its claims that only one node can mount."""


def size_of(
    revision: Revision, platform: Platform, ceiling: Ceiling, surroundings: Surroundings
) -> PodSize:
    bounds = Bounds.tightest([ceiling.bounds, surroundings.bounds])
    defaults = platform.skill_pods.default_resources
    return pod_size(revision.settings, defaults, bounds, has_proxy=revision.has_proxy)


def _claim_labels(claims: list[str]) -> dict[str, str]:
    return {names.CLAIM_LABEL_PREFIX + fingerprint(claim): "true" for claim in claims}


def _affinity(claims: list[str]) -> Object:
    """Keeps a pod on the node of the others that mount the same ReadWriteOnce claims.

    On another node it would wait for ever, since the old pod stays until the new one serves.
    """
    terms = [
        {"labelSelector": {"matchLabels": {key: value}}, "topologyKey": "kubernetes.io/hostname"}
        for key, value in _claim_labels(claims).items()
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
    return {"affinity": {"podAffinity": required}} if terms else {}


def _metadata(revision: Revision, platform: Platform, surroundings: Surroundings) -> Object:
    settings, pods = revision.settings, platform.skill_pods
    own = labels(revision) | _claim_labels(surroundings.one_node_claims)
    if settings.has_token:
        own[names.API_SERVER_LABEL] = "true"
    return {
        "labels": pods.labels | settings.pod_labels | own,
        "annotations": pods.annotations | settings.pod_annotations,
    }


def _probe(**timing: int) -> Object:
    return {"httpGet": {"path": "/healthz", "port": "http"}, "timeoutSeconds": 5, **timing}


def _granted_mounts(permissions: Permissions, mode: int) -> dict[str, Object]:
    """Returns the volume for each path that the permissions ask for.

    A Secret that becomes variables is mounted too, since only a volume follows its rotation.
    """
    mounts: dict[str, Object] = {}
    for volume in permissions.volumes:
        claim = {"claimName": volume.claim, "readOnly": not permissions.may_change(volume)}
        mounts[volume.path] = {"persistentVolumeClaim": claim}
    for use in permissions.secrets:
        source = {"secret": {"secretName": use.name, "defaultMode": mode}}
        if use.path:
            mounts[use.path] = source
        if use.env or not use.path:
            mounts[f"{ROOT}/secrets/{use.name}"] = source
    return mounts


def revision_options(
    revision: Revision, platform: Platform, signing_key: bytes, size: PodSize
) -> list[str]:
    """Returns the options by which a runner knows its revision."""
    options = [
        f"--checksum={checksum(revision)}",
        f"--token-hash={hashed_token(signing_key, revision.uid)}",
    ]
    if revision.installs_packages:
        options.append(f"--packages={runtime.PACKAGES}")
    if revision.artifact:
        url = Layer.of(revision.artifact).relay_url(signing_key, platform.namespace)
        options.append(f"--bundle={url}")
    if size.slots:
        options.append(f"--slots={size.slots}")
    if size.disk_bytes:
        options.append(f"--disk-bytes={size.disk_bytes}")
    return options


def may_be_unconfined(revision: Revision, platform: Platform) -> bool:
    return platform.allow_unconfined or not revision.needs_landlock


def runner_container(
    image: str | None, platform: Platform, options: list[str], *, once: bool = False
) -> Object:
    """`image` is None for the platform's own."""
    folders = [f"--{folder}={ROOT}/{folder}" for folder in ("revision", "scratch", "secrets")]
    container = {
        "name": "runner",
        **runtime.image_fields(image, platform),
        "command": [*runtime.runner_command(image), *folders, "--host=$(POD_IP)", *options],
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": [{"name": "http", "containerPort": names.HTTP_PORT}],
    }
    if once:
        container["command"].append("--once")
    else:
        container["readinessProbe"] = _probe(periodSeconds=1, failureThreshold=5)
        container["livenessProbe"] = _probe(initialDelaySeconds=300, periodSeconds=20)
    return container


def _restricted(resources: Resources) -> Object:
    return {
        "resources": resources.to_json(),
        "securityContext": CONTAINER_SECURITY_CONTEXT,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def pod_spec(
    platform: Platform,
    runner: Object,
    init_containers: list[Object],
    resources: Resources,
    mounts: dict[str, Object],
) -> Object:
    """Builds what every skill pod has. The init containers get only the first of the mounts."""
    mounted = [{"name": f"v{n}", "mountPath": path} for n, path in enumerate(mounts)]
    common = _restricted(resources)
    return {
        "serviceAccountName": names.SHARED_NAME,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": pod_security_context(platform.open_shift),
        "imagePullSecrets": [{"name": name} for name in platform.image_pull_secrets],
        "initContainers": [
            each | common | {"volumeMounts": mounted[:1]} for each in init_containers
        ],
        "containers": [runner | common | {"volumeMounts": mounted}],
        "volumes": [{"name": f"v{n}", **source} for n, source in enumerate(mounts.values())],
    }


def pod_template(
    revision: Revision,
    platform: Platform,
    signing_key: bytes,
    ceiling: Ceiling,
    surroundings: Surroundings,
    *,
    once: bool = False,
) -> Object:
    """Builds the template of a Deployment or, with `once`, of a Job that makes one call."""
    settings = revision.settings
    size = size_of(revision, platform, ceiling, surroundings)
    identity = pod_security_context(platform.open_shift, settings.permissions, ceiling.policies)
    init_containers = runtime.init_containers(revision, platform, signing_key)
    mounts: dict[str, Object] = {runtime.TOOLS: {"emptyDir": {}}} if init_containers else {}
    mounts[f"{ROOT}/revision"] = {"configMap": {"name": code_name(revision)}}
    mounts[f"{ROOT}/scratch"] = {"emptyDir": {"sizeLimit": scratch_size(settings)}}
    mounts |= _granted_mounts(settings.permissions, secret_mode(identity))

    options, rules = revision_options(revision, platform, signing_key, size), None
    if may_be_unconfined(revision, platform):
        options.append("--allow-unconfined")
    if settings.has_network and (platform.network_policy_enforced or not revision.needs_landlock):
        options.append("--allow-unfiltered")
    if settings.has_network or settings.has_api:
        rules = proxy.pod_rules(revision, platform, signing_key, ceiling)
        options.append(f"--network={rules.to_json()}")

    runner = runner_container(
        runtime.custom_image(revision, platform), platform, options, once=once
    )
    spec: Object = pod_spec(platform, runner, init_containers, size.runner, mounts) | {
        "restartPolicy": "Never" if once else "Always",
        "serviceAccountName": account_name(revision),
        "automountServiceAccountToken": settings.has_token,
        "terminationGracePeriodSeconds": _DRAIN_SECONDS if once else grace_seconds(revision),
        "securityContext": identity,
        **runtime.placement(revision.architecture, platform),
        **_affinity(surroundings.one_node_claims),
    }
    if rules and rules.proxy:
        sidecar, its_volumes = proxy.sidecar(rules, platform, secret_mode(identity))
        spec["initContainers"].append(_restricted(size.proxy) | sidecar)
        spec["volumes"] += its_volumes
    return {"metadata": _metadata(revision, platform, surroundings), "spec": spec}


def grace_seconds(revision: Revision) -> int:
    """Returns the time that a stopping pod needs for the calls that it has begun."""
    return _DRAIN_SECONDS + math.ceil(revision.longest_call)
