"""The controller's verdict on a skill's permissions, from SkillPolicy files and no cluster."""

import re
from pathlib import Path

import yaml
from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from skill_operator.api.policy import SkillPolicySpec
from skill_operator.cli.output import MISUSED, fail
from skill_operator.contract.diagnostics import Report
from skill_operator.loader.load import Draft, Review
from skill_operator.policy.grants import ceiling_for, missing_grants

_ASKED_BY = {
    "service_accounts": "service_account",
    "images": "image",
    "permissions": "required_permissions",
    "scopes": "scope",
    "max_resources": "resources",
}
"""The setting behind each field of a policy. The other fields are named as in `permissions`."""


def policy_review(files: list[Path], namespaces: list[str], operator_namespace: str) -> Review:
    policies = [policy for file in files for policy in _policies(file)]
    ceilings = [ceiling_for(n, policies, operator_namespace=operator_namespace) for n in namespaces]

    def review(draft: Draft, report: Report) -> None:
        configuration = draft.configuration
        if not configuration.settings or not configuration.live:
            return
        for ceiling in ceilings:
            for missing in missing_grants(configuration.settings, configuration.live, ceiling):
                field = to_snake(re.split(r"\W", missing)[0])
                path = [_ASKED_BY[field]] if field in _ASKED_BY else ["permissions", field]
                message = (
                    f"Not granted in the namespace {ceiling.namespace}: {missing}. "
                    "Ask for less, or have it added to a SkillPolicy."
                )
                report.error(configuration.place(*path), "not-permitted", message)

    return review


def _policies(file: Path) -> list[SkillPolicySpec]:
    """Other kinds are passed over, so that the output of Helm or kubectl can be given whole."""
    try:
        documents = [
            each for each in yaml.safe_load_all(file.read_bytes()) if isinstance(each, dict)
        ]
        objects = [item for each in documents for item in each.get("items") or [each]]
        policies = [
            SkillPolicySpec.model_validate(each.get("spec"))
            for each in objects
            if isinstance(each, dict) and each.get("kind") == "SkillPolicy"
        ]
    except ValidationError as error:
        faults = (".".join(map(str, ("spec", *e["loc"]))) + f": {e['msg']}" for e in error.errors())
        fail(f"{file} has an invalid SkillPolicy: {'; '.join(faults)}", MISUSED)
    except (OSError, yaml.YAMLError) as error:
        fail(f"cannot read {file}: {error}", MISUSED)
    return policies or fail(f"{file} holds no object of kind SkillPolicy", MISUSED)
