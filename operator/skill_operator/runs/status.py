"""The changes of a run's status. The controller and `serve` both make them through these."""

import json
from typing import Any

from skill_operator.api.run import (
    MAX_OUTPUT,
    SURROGATE,
    ProgressEvent,
    RunError,
    SkillRunStatus,
    compact_json,
    is_storable,
)
from skill_operator.api.skill import Condition
from skill_operator.base.clock import timestamp
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply

_KEPT_EVENTS, _MAX_EVENT = 20, 2048


def _utf8(text: str) -> str:
    return SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)


def with_progress(status: SkillRunStatus, name: str, data: Any) -> SkillRunStatus:
    sequence = status.progress.sequence + 1 if status.progress else 1
    small = is_storable(data) and len(compact_json(data)) <= _MAX_EVENT
    event = ProgressEvent(sequence=sequence, event=_utf8(name[:100]), data=data if small else None)
    earlier = status.events[1 - _KEPT_EVENTS :]
    return status.model_copy(update={"progress": event, "earlier_progress": earlier})


def result_too_large() -> Failure:
    return Failure(
        ErrorKind.OUTPUT_TOO_LARGE, f"the result of a run may be {MAX_OUTPUT // 2**20} MiB"
    )


def dropped_result_error() -> RunError:
    """What stands for the result of a run that is kept only for its Idempotency-Key."""
    message = "the run succeeded, but its result was dropped early to make room for newer ones"
    failure = Failure(ErrorKind.LOST, message, hint="It ran. Do not repeat it with a new key.")
    return RunError.model_validate(failure.to_json())


def final_status(status: SkillRunStatus, reply: Reply, now: float) -> SkillRunStatus:
    """The final status without the result, which each store keeps in its own way."""
    failure = reply.failure or (result_too_large() if len(reply.text) > MAX_OUTPUT else None)
    changes: dict[str, Any] = {"message": None, "completion_time": timestamp(now)}
    if reply.seconds:
        changes["duration"] = f"{reply.seconds:.3f}s"
    if failure:
        changes["phase"] = "Cancelled" if failure.kind == ErrorKind.CANCELLED else "Failed"
        changes["error"] = RunError.model_validate(
            json.loads(_utf8(compact_json(failure.to_json())))
        )
    else:
        changes["phase"] = "Succeeded"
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
