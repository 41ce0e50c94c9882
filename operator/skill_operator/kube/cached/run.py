"""The cached form of a SkillRun. It leaves out the input, the result and all else that is large."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from skill_operator.api.run import (
    FINISHED,
    RESULT_FIELDS,
    SkillRunSpec,
    SkillRunStatus,
    compact_json,
)
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object
from skill_operator.runs.model import RunSummary

_KEPT_WHEN_FINISHED = {"phase", "revision", "track", "pod", "workflow", "error"}
_KEPT_WHEN_FINISHED |= {"startTime", "completionTime"}
_KEPT_OF_ERROR = 500


def _size(value: object) -> int:
    return len(compact_json(value).encode())


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _without_input(spec: Object) -> Object:
    return {name: value for name, value in spec.items() if not name.startswith("input")}


def _small_status(status: Object) -> SkillRunStatus:
    if status.get("phase") in FINISHED:
        status = {name: status[name] for name in _KEPT_WHEN_FINISHED if name in status}
    if error := status.get("error"):
        texts = {
            name: text[:_KEPT_OF_ERROR] for name, text in error.items() if isinstance(text, str)
        }
        status = status | {"error": error | texts | {"details": []}}
    return SkillRunStatus.model_validate(status, extra="ignore")


@dataclass(frozen=True, slots=True)
class CachedRun(CachedObject):
    spec: SkillRunSpec
    """The spec without its input."""
    status: SkillRunStatus
    """The status without the result. A finished run also loses its progress events."""
    summary: RunSummary
    """Its sizes are those of the whole object and of its result, as JSON."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata = Metadata.parse(body)
        spec = SkillRunSpec.model_validate(_without_input(body["spec"]), extra="ignore")
        stored_status = dict(body.get("status", {}))
        result = [stored_status.pop(name) for name in RESULT_FIELDS if name in stored_status]
        result_size = sum(map(_size, result))
        status = _small_status(stored_status)
        summary = RunSummary.of(
            metadata.key,
            spec,
            status,
            created=_seconds(metadata.created_at),
            finished=_seconds(status.completion_time) if status.completion_time else None,
            size=_size(body | {"status": stored_status}) + result_size,
            result_size=result_size,
            uid=metadata.uid,
        )
        return cls(metadata, spec, status, summary)

    @property
    def skill(self) -> str:
        return self.spec.skill

    @property
    def skill_key(self) -> ObjectKey:
        return self.summary.pin.skill
