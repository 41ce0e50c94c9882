"""The cached form of a SkillRun. It leaves out the input, the result and all else that is large."""

from dataclasses import dataclass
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

_KEPT_WHEN_FINISHED = ("phase", "revision", "track", "pod", "startTime", "completionTime", "error")
_KEPT_OF_ERROR = 500


def _size(value: object) -> int:
    return len(compact_json(value).encode())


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
    size: int
    """The bytes of the whole object, as JSON."""
    result_size: int
    """The part of `size` that is the result."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        spec = {name: value for name, value in body["spec"].items() if not name.startswith("input")}
        status = dict(body.get("status", {}))
        result_size = sum(_size(status.pop(name)) for name in RESULT_FIELDS if name in status)
        return cls(
            Metadata.parse(body),
            spec=SkillRunSpec.model_validate(spec, extra="ignore"),
            status=_small_status(status),
            size=_size(body | {"status": status}) + result_size,
            result_size=result_size,
        )

    @property
    def skill(self) -> str:
        return self.spec.skill

    @property
    def skill_key(self) -> ObjectKey:
        return ObjectKey(self.key.namespace, self.spec.skill)
