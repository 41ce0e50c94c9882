"""Records what became of a request to a model, and counts it in the metrics."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from prometheus_client import Counter

from skill_operator.base.object_key import ObjectKey
from skill_operator.models.usage import TokenUsage
from skill_operator.models.user import ModelUser

MAX_NAMED_CALLERS = 1000
"""How many pairs of a skill and a caller get series. Further callers are counted as `other`."""
_RETIRE_SECONDS = 150

_REQUESTS = Counter(
    "agent_skill_model_requests", "Skills' requests to models.", ("skill_id", "model", "outcome")
)
_TOKENS = Counter(
    "agent_skill_model_tokens",
    "Tokens of prompts and completions.",
    ("skill_id", "caller", "model", "kind"),
)
_FAILURES = Counter(
    "agent_skill_model_failures", "Attempts that a model did not answer.", ("model", "reason")
)
_named_callers: set[tuple[str, str]] = set()
_counted_skills: set[ObjectKey] = set()


@dataclass
class ModelRecord:
    """It holds nothing that a skill or a provider wrote."""

    outcome: str = "cancelled"
    model: str | None = None
    """The model that answered, or that was being asked when the request ended."""
    usage: TokenUsage = field(default_factory=TokenUsage)
    failovers: list[tuple[str, str]] = field(default_factory=list)
    """Each model that did not answer, and the reason."""

    def audit_fields(self) -> dict[str, object]:
        return {
            "model": self.model,
            "prompt_tokens": self.usage.prompt,
            "completion_tokens": self.usage.completion,
            "estimated": self.usage.estimated,
            "failovers": [{"model": model, "reason": reason} for model, reason in self.failovers],
        }

    def count(self, user: ModelUser) -> None:
        _counted_skills.add(user.skill)
        _REQUESTS.labels(user.skill_id, self.model or "", self.outcome).inc()
        for model, reason in self.failovers:
            _FAILURES.labels(model, reason).inc()
        if self.usage.prompt:
            labels = user.skill_id, _caller_label(user), self.model
            _TOKENS.labels(*labels, "prompt").inc(self.usage.prompt)
            _TOKENS.labels(*labels, "completion").inc(self.usage.completion)


async def retire_model_series(exists: Callable[[ObjectKey], object]) -> None:
    """Drops the series of skills that are gone, once they have had time to be scraped."""
    while True:
        gone = [skill for skill in _counted_skills if not exists(skill)]
        await asyncio.sleep(_RETIRE_SECONDS)
        for skill in (skill for skill in gone if not exists(skill)):
            _counted_skills.remove(skill)
            _named_callers.difference_update([it for it in _named_callers if it[0] == str(skill)])
            for metric in (_REQUESTS, _TOKENS):
                metric.remove_by_labels({"skill_id": str(skill)})


def _caller_label(user: ModelUser) -> str:
    pair = user.skill_id, user.caller
    if len(_named_callers) < MAX_NAMED_CALLERS:
        _named_callers.add(pair)
    return user.caller if pair in _named_callers else "other"
