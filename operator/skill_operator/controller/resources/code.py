"""Builds the ConfigMap that carries a revision's files and runner settings into its pods."""

from skill_operator.api import names
from skill_operator.api.revision import Revision
from skill_operator.controller.resources.metadata import MANAGED, child_metadata, selector
from skill_operator.kube.kinds import CONFIG_MAP, Object
from skill_operator.policy.confinement import runner_config
from skill_operator.runner import config


def checksum(revision: Revision) -> str:
    return config.checksum(runner_config(revision, "python3"), revision.bundle_hash)


def code_name(revision: Revision) -> str:
    return f"{revision.name}-{checksum(revision)[:6]}"


def code_config_map(revision: Revision) -> Object:
    """Builds it without `binaryData`, which is fetched only when the ConfigMap is created."""
    metadata = child_metadata(revision) | {
        "name": code_name(revision),
        "labels": MANAGED | {names.CODE_LABEL: revision.skill} | selector(revision),
    }
    data = {config.CONFIG_FILE: runner_config(revision, "python3")}
    return CONFIG_MAP.new(metadata, immutable=True, data=data)
