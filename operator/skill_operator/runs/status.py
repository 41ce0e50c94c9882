"""Builds the parts of a run's status that tell its progress and its end."""

import json
from typing import Any

from skill_operator.api.run import (
    MAX_OUTPUT,
    SURROGATE,
    Phase,
    RunError,
    SkillRunStatus,
    StoredEvent,
    compact_json,
    is_storable,
)
from skill_operator.api.skill import Condition
from skill_operator.base.clock import timestamp
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract import exact_json

_EARLIER_EVENTS = 19
_MAX_EVENT_NAME = 100
_MAX_EVENT_DATA = 2048


def with_progress(status: SkillRunStatus, name: str, data: Any) -> SkillRunStatus:
    """Adds a progress event. Data that is too long is replaced by a note that says so."""
    exact = exact_json.with_number_texts(exact_json.dumps(data))
    if (size := len(exact_json.dumps(exact).decode())) > _MAX_EVENT_DATA:
        exact = {"left_out": f"It has {size:,} characters, and a run keeps {_MAX_EVENT_DATA:,}."}
    text = exact_json.dumps(exact, spaced=True).decode()  # MCP shows this text to people.
    value = json.loads(text)
    event = StoredEvent(
        sequence=status.progress.sequence + 1 if status.progress else 1,
        event=_without_surrogates(name[:_MAX_EVENT_NAME]),
        data=value if is_storable(value) else None,
        data_text=text,
    )
    earlier = status.events[-_EARLIER_EVENTS:]
    if status.workflow:  # Whoever comes late must still learn the state of every step.
        newest = {(each.data or {}).get("step"): each.sequence for each in status.events}
        kept = {*newest.values(), *(each.sequence for each in earlier)}
        earlier = [each for each in status.events if each.sequence in kept]
    return status.model_copy(update={"progress": event, "earlier_progress": earlier})


def final_status(status: SkillRunStatus, reply: Reply, now: float) -> SkillRunStatus:
    """Returns the status of a run that ends with this reply.

    It leaves out the output, which each store keeps in its own way.
    """
    failure = reply.failure
    if not failure and len(reply.text) > MAX_OUTPUT:
        failure = result_too_large()
    phase = _final_phase(failure)
    conditions = [
        Condition(
            type=condition,
            status="True",
            reason=phase,
            message=failure.kind if failure else "",
            last_transition_time=timestamp(now),
        )
        for condition in ("Finished", "Failed" if failure else "Complete")
    ]
    changes = {
        "phase": phase,
        "message": None,
        "conditions": conditions,
        "completion_time": timestamp(now),
        "duration": f"{reply.seconds:.3f}s" if reply.seconds else None,
        "error": run_error(failure) if failure else None,
        "crash": reply.crash,
        "workspace": reply.workspace,
        "artifacts": list(reply.saved) or None,
    }
    return status.model_copy(update=changes)


def result_too_large() -> Failure:
    message = f"the result of a run may be {MAX_OUTPUT // 2**20} MiB"
    return Failure(ErrorKind.OUTPUT_TOO_LARGE, message)


def dropped_result_error() -> RunError:
    """Returns the error that replaces the result of a run kept only for its Idempotency-Key."""
    message = "the run succeeded, but its result was dropped early to make room for newer ones"
    hint = "It ran. Do not repeat it with a new key."
    return run_error(Failure(ErrorKind.LOST, message, hint=hint))


def _final_phase(failure: Failure | None) -> Phase:
    if not failure:
        return "Succeeded"
    return "Cancelled" if failure.kind == ErrorKind.CANCELLED else "Failed"


def run_error(failure: Failure) -> RunError:
    text = _without_surrogates(compact_json(failure.to_json()))
    return RunError.model_validate(json.loads(text))


def _without_surrogates(text: str) -> str:
    """Replaces lone surrogates, which a skill can print but Kubernetes cannot store."""
    return SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text)
