"""What is kept of a call: an audit line and metrics. Neither holds an input or an output."""

import asyncio
import json
from collections.abc import Callable
from datetime import UTC, datetime

from prometheus_client import Counter, Histogram

from skill_operator.base.logs import STDOUT
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.routes import RouteTable

_RETIRE_SECONDS = 150
_LABELS = ("skill_id", "version", "track", "outcome")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)
_CALLS = Counter("agent_skill_calls", "Calls and refusals.", _LABELS)
_DURATION = Histogram(
    "agent_skill_duration_seconds", "Time from request to reply.", _LABELS, buckets=_BUCKETS
)

Audit = Callable[[dict[str, object]], object]


def audit_to_stdout(line: dict[str, object]) -> None:
    STDOUT.write(json.dumps(line) + "\n")


_series: dict[tuple[str, ...], tuple[Counter, Histogram]] = {}


async def retire_series(routes: RouteTable) -> None:
    """Drops the series of versions that no longer serve, once they have had time to be scraped."""
    doomed: set[tuple[str, ...]] = set()
    while True:
        await asyncio.sleep(_RETIRE_SECONDS)
        routed = {("", "")} | {
            ("/".join(route.key), version or "")
            for route in routes
            for version in (None, *(target.revision.contract.version for target in route.targets))
        }
        unrouted = {labels for labels in _series if labels[:2] not in routed}
        for labels in doomed & unrouted:
            del _series[labels]
            _CALLS.remove(*labels)
            _DURATION.remove(*labels)
        doomed = unrouted - doomed


def record(call: Call, outcome: str, seconds: float, audit: Audit) -> None:
    revision = call.target.revision if call.target else None
    version = revision.contract.version if revision else None
    # Only names of real skills become labels: a caller must not be able to make series.
    skill_id = "/".join(call.route.key) if call.route else ""
    if call.action == "call":
        labels = skill_id, version or "", call.track or "", outcome
        if labels not in _series:
            _series[labels] = _CALLS.labels(*labels), _DURATION.labels(*labels)
        calls, duration = _series[labels]
        calls.inc()
        duration.observe(seconds)
    caller, name = call.caller.name if call.caller else None, revision.name if revision else None
    line = audit_line(call.id, call.action, caller, call.key, name, call.track, outcome, seconds)
    audit(line | {"run": call.run.name} if call.run else line)


def audit_line(
    request_id: str | None,
    action: str,
    caller: str | None,
    skill: ObjectKey | None,
    revision: str | None,
    track: str | None,
    outcome: str,
    seconds: float,
) -> dict[str, object]:
    return {
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "logger": "audit",
        "request_id": request_id,
        "action": action,
        "caller": caller,
        "skill": "/".join(skill)[:128] if skill else None,
        "revision": revision,
        "track": track,
        "outcome": outcome,
        "duration_ms": round(seconds * 1000, 2),
    }
