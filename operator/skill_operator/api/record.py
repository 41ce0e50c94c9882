"""The SkillRecord kind: a skill's rollout state, which outlives its Skill."""

from skill_operator.contract.base_model import Model

KEPT_SECONDS = 7 * 86400
"""How long a record and its revisions are kept once their skill is gone."""


class SkillRecordSpec(Model):
    """The rollout state of one skill name. Only the controller writes it."""

    skill: str
    """The name of the Skill that it belongs to."""
    state: str
    """The proven revisions, the canary, the holds and `disable`, as JSON."""
    deleted_at: str | None = None
    """When the Skill was found to be gone. The record and its revisions go a week later."""
