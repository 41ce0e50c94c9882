"""Builds a revision's `runner.json`, which is the same on a cluster and under `serve`."""

import json
from dataclasses import asdict
from pathlib import PurePosixPath

from skill_operator.api.revision import Revision
from skill_operator.contract.field_types import amount
from skill_operator.contract.grants.permissions import Permissions
from skill_operator.policy.resources import disk_limit
from skill_operator.runner.config import Config, RunnerShape


def inside(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def _usable_paths(permissions: Permissions) -> dict[str, bool]:
    """Returns each path that calls may use, and whether it is writable. All lie in volumes."""
    return {
        # Of two paths of which one holds the other, the longer is what they have in common.
        max(path, volume.path, key=len): not volume.read_only
        for volume in permissions.volumes
        for path in permissions.allowed_paths or [volume.path]
        if inside(path, volume.path) or inside(volume.path, path)
    }


def runner_config(revision: Revision, python: str) -> str:
    settings, permissions = revision.settings, revision.settings.permissions
    usable, flags = _usable_paths(permissions), revision.contract.flags
    readable = [path for path, writable in usable.items() if not writable]
    secret_paths = [secret.path for secret in permissions.secrets if secret.path]
    readable += secret_paths
    if settings.has_token:
        readable.append("/var/run/secrets")
        secret_paths.append("/var/run/secrets/kubernetes.io/serviceaccount/token")
    worker = settings.isolation == "worker"
    config = Config(
        shape=RunnerShape(revision.contract.shape),
        entrypoint=settings.entrypoint,
        scripts=revision.contract.scripts,
        python=python,
        timeout_seconds=settings.timeout_seconds,
        memory_bytes=int(amount(settings.memory_limit)),
        disk_bytes=disk_limit(settings),
        slots=1 if worker else settings.slots,
        worker=worker,
        exclusive=settings.exclusive,
        network=settings.has_network,
        write=permissions.filesystem.write,
        delete=permissions.filesystem.delete,
        readable=readable,
        writable=[path for path, writable in usable.items() if writable],
        workdir=permissions.workdir,
        env=settings.env,
        secrets={use.name: use.env for use in permissions.secrets if use.env or not use.path},
        secret_paths=secret_paths,
        programs=settings.dependencies.apt,
        flags=[flag.model_dump() for flag in flags] if flags else None,
        shell=settings.shell,
        input_as_argument=settings.input == "argv",
        precheck=settings.precheck and settings.precheck.removeprefix("./"),
        distributions={
            each.module: each.distribution
            for each in revision.packages.imports
            if each.distribution
        },
    )
    return json.dumps(asdict(config), sort_keys=True)
