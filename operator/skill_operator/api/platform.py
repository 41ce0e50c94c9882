"""The chart's values, as the controller and the gateway receive them."""

import json
import os
from typing import Self

from pydantic import IPvAnyNetwork

from skill_operator.api.policy import SkillPolicySpec
from skill_operator.contract.settings import Model, Quantity


class Platform(Model):
    namespace: str
    """Where the operator runs."""
    pod: str
    image: str
    image_pull_policy: str = "IfNotPresent"
    image_pull_secrets: list[str] = []
    default_namespace: str = "default"
    namespaces: list[str] = []
    """Where skills may be. Empty means everywhere."""
    max_resources: dict[str, Quantity] = {}
    cluster_cidrs: list[IPvAnyNetwork] = []
    policies: dict[str, SkillPolicySpec] = {}
    orphan_seconds: float = 60
    idle_seconds: float = 300

    @classmethod
    def from_environment(cls) -> Self:
        where = {"namespace": os.environ["POD_NAMESPACE"], "pod": os.environ["POD_NAME"]}
        return cls.model_validate(json.loads(os.environ["SKILL_OPERATOR_CONFIG"]) | where)
