"""The changes of a run's status. The controller and `serve` both make them through these."""

from typing import Any

from skill_operator.api.run import (
    KEPT_TWICE,
    MAX_OUTPUT,
    ProgressEvent,
    RunError,
    SkillRunStatus,
    compact,
    storable,
)
from skill_operator.api.skill import Condition
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Reply
from skill_operator.rollout.status import timestamp

_KEPT_EVENTS, _MAX_EVENT = 20, 2048


def with_progress(status: SkillRunStatus, name: str, data: Any) -> SkillRunStatus:
    sequence = status.progress.sequence + 1 if status.progress else 1
    small = storable(data) and len(compact(data)) <= _MAX_EVENT
    event = ProgressEvent(sequence=sequence, event=name[:100], data=data if small else None)
    earlier = status.events[1 - _KEPT_EVENTS :]
    return status.model_copy(update={"progress": event, "earlier_progress": earlier})


def too_large() -> Failure:
    return Failure("output_too_large", f"the result of a run may be {MAX_OUTPUT // 2**20} MiB")


def concluded(status: SkillRunStatus, reply: Reply, now: float) -> SkillRunStatus:
    text = compact(reply.output)
    failure = reply.failure or (too_large() if len(text.encode()) > MAX_OUTPUT else None)
    changes: dict[str, Any] = {"message": None, "completion_time": timestamp(now)}
    if reply.seconds:
        changes["duration"] = f"{reply.seconds:.3f}s"
    if failure:
        changes["phase"] = "Cancelled" if failure.kind == "cancelled" else "Failed"
        changes["error"] = RunError.model_validate(failure.to_json())
    elif isinstance(reply.output, dict) and storable(reply.output):
        exact = text if len(text.encode()) <= KEPT_TWICE else None
        changes |= {"phase": "Succeeded", "output": reply.output, "output_text": exact}
    else:
        changes |= {"phase": "Succeeded", "output_text": text}
    changes["conditions"] = [
        Condition(
            type=kind,
            status="True",
            reason=changes["phase"],
            message=failure.kind if failure else "",
            last_transition_time=timestamp(now),
        )
        for kind in ("Finished", "Failed" if failure else "Complete")
    ]
    return status.model_copy(update=changes)
