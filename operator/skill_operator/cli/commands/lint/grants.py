"""Checks a skill's permissions against SkillPolicy files, as the controller would on a cluster."""

import re
from pathlib import Path

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from skill_operator.api.policy import SkillPolicySpec
from skill_operator.cli.output import USAGE_ERROR, fail
from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Report
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.load import Draft, Review
from skill_operator.policy.grants import ceiling_for, missing_grants

_ASKED_BY = {
    "service_accounts": "service_account",
    "credentials": "permissions.network",
    "images": "image",
    "permissions": "required_permissions",
    "scopes": "scope",
    "max_resources": "resources",
}
"""The setting behind each field of a policy. The other fields are named as in `permissions`."""


def policy_review(files: list[Path], namespaces: list[str], operator_namespace: str) -> Review:
    policies = [policy for file in files for policy in _policies(file)]

    def review(draft: Draft, report: Report) -> None:
        configuration = draft.configuration
        if not configuration.settings or not configuration.live:
            return
        for namespace in namespaces:
            ceiling = ceiling_for(
                namespace,
                policies,
                skill=draft.contract.name,
                operator_namespace=operator_namespace,
            )
            for missing in missing_grants(configuration.settings, configuration.live, ceiling):
                field = to_snake(re.split(r"\W", missing)[0])
                path = _ASKED_BY.get(field, f"permissions.{field}").split(".")
                message = (
                    f"Not granted in the namespace {ceiling.namespace}: {missing}. "
                    "Ask for less, or have it added to a SkillPolicy."
                )
                report.error(configuration.place(*path), "not-permitted", message)

    return review


def _policies(file: Path) -> list[SkillPolicySpec]:
    """Reads a file's SkillPolicies. It skips other kinds, so Helm's output can be given whole."""
    try:
        policies = [
            _policy(each.child("spec"))
            for document in yaml_tree.read_file(file)
            for each in document.child("items").items or [document]
            if each.child("kind").text == "SkillPolicy"
        ]
    except OSError as error:
        fail(f"cannot read {file}: {error}", USAGE_ERROR)
    except TextError as error:
        fail(f"cannot read {error}", USAGE_ERROR)
    if not policies:
        fail(f"{file} holds no object of kind SkillPolicy", USAGE_ERROR)
    return policies


def _policy(spec: Node) -> SkillPolicySpec:
    try:
        return SkillPolicySpec.model_validate(spec.as_json())
    except ValidationError as failure:
        faults = []
        for error in failure.errors():
            field = ".".join(map(str, ("spec", *error["loc"])))
            faults.append(f"{field}: {error['msg']} (line {spec.find(error['loc']).at.line})")
        fail(f"{spec.at.file} has an invalid SkillPolicy: {'; '.join(faults)}", USAGE_ERROR)
