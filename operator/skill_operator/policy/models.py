"""Decides which models a skill may use, and how many tokens."""

from collections.abc import Iterable

from skill_operator.api.models import ModelAccess, ModelEndpoint, TokenCaps
from skill_operator.contract.composition.settings import ModelRequirements
from skill_operator.policy.grants import Ceiling


def model_access(ceiling: Ceiling) -> ModelAccess:
    """Adds up the grants, and takes the smallest of each cap.

    It grants nothing while a policy cannot be read, since that policy may hold a cap.
    """
    if ceiling.faults:
        return ModelAccess()
    caps = [policy.tokens_per_hour for policy in ceiling.policies]
    return ModelAccess(
        models=sorted({pattern for policy in ceiling.policies for pattern in policy.models}),
        tokens_per_hour=TokenCaps(
            skill=_smallest(cap.skill for cap in caps), caller=_smallest(cap.caller for cap in caps)
        ),
    )


def _smallest(caps: Iterable[int | None]) -> int | None:
    return min((cap for cap in caps if cap is not None), default=None)


def why_no_model(
    requirements: ModelRequirements, access: ModelAccess, endpoints: list[ModelEndpoint]
) -> str | None:
    """Says why no model can answer a skill, and how to fix that. Returns None if one can."""
    if not endpoints:
        return "No model is configured. Add one to the chart's `models`, or pass --models FILE."
    fitting = [endpoint for endpoint in endpoints if endpoint.meets(requirements)]
    if not fitting:
        needs = ["can stream"] if requirements.supports_streaming else []
        if requirements.min_context_length:
            needs.append(f"has a context of {requirements.min_context_length} tokens")
        return f"No model {' and '.join(needs)}. Add such a model, or lower model_requirements."
    if not any(map(access.grants, fitting)):
        return (
            "No model that meets model_requirements is granted. "
            f"Add one, such as {fitting[0].name}, to `models` in a SkillPolicy for this skill, "
            "and correct any policy for its namespace that is invalid."
        )
    return None
