"""SkillRuns as they are cached: without their input, their result, or anything else of any size."""

from skill_operator.api.run import FINISHED, RESULT_FIELDS, SkillRunStatus, compact
from skill_operator.kube.kinds import RUN, Object
from skill_operator.kube.store import Store, slim

_KEPT_WHEN_FINISHED = ("phase", "revision", "track", "pod", "startTime", "completionTime", "error")
_KEPT_OF_ERROR = 500


def _size(value: object) -> int:
    return len(compact(value).encode())


def _slim_run(body: Object) -> Object:
    """`size` is the bytes of the whole run, and `result_size` those that are its result."""
    spec = {name: value for name, value in body["spec"].items() if not name.startswith("input")}
    status = dict(body.get("status", {}))
    result_size = sum(_size(status.pop(name)) for name in RESULT_FIELDS if name in status)
    size = _size(body | {"status": status}) + result_size
    if status.get("phase") in FINISHED:
        status = {name: status[name] for name in _KEPT_WHEN_FINISHED if name in status}
    if error := status.get("error"):
        texts = {
            name: text[:_KEPT_OF_ERROR] for name, text in error.items() if isinstance(text, str)
        }
        status["error"] = error | texts | {"details": []}
    return slim(
        body,
        size=size,
        result_size=result_size,
        spec=spec,
        status=SkillRunStatus.model_validate(status, extra="ignore"),
    )


def run_store() -> Store:
    return Store(RUN, shrink=_slim_run, skill=lambda body: body["spec"]["skill"])
