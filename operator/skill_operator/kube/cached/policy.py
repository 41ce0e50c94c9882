"""The cached form of a SkillPolicy."""

import logging
from dataclasses import dataclass
from typing import Self

from pydantic import ValidationError

from skill_operator.api.policy import SkillPolicySpec
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CachedPolicy(CachedObject):
    namespaces: list[str]
    """The patterns of the namespaces that the policy is for. An invalid policy has them too."""
    spec: SkillPolicySpec | None
    """It is None for an invalid policy, which grants nothing."""
    fault: str | None = None
    """Says why the policy is invalid."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata, namespaces = Metadata.parse(body), body["spec"].get("namespaces", [])
        try:
            spec = SkillPolicySpec.model_validate(body["spec"], extra="ignore")
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            fault = f"the SkillPolicy {metadata.key.name} is invalid and grants nothing ({cause})"
            log.error("%s", fault)
            return cls(metadata, namespaces, spec=None, fault=fault)
        return cls(metadata, namespaces, spec)
