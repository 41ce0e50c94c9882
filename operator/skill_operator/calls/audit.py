"""Writes the audit line and the metrics of a request. Neither holds an input or an output.

The exception is the stderr of a failed call, which a skill's `logs: true` asks for.
"""

import asyncio
import contextlib
import json
import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import accumulate

import pydantic_core
from prometheus_client import REGISTRY, Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.logs import STDOUT
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Action, CallRecord
from skill_operator.calls.routes import RouteTable

log = logging.getLogger(__name__)

_ALWAYS_AUDITED = {
    Action.CALL,
    Action.CANCEL,
    Action.CONTROL,
    Action.SEARCH_SKILLS,
    Action.READ_SKILL,
    Action.READ_WORKSPACE,
    Action.WRITE_WORKSPACE,
}
"""A request with any other action is audited only if it fails."""
_EPOCH = datetime.fromtimestamp(0, UTC)
_RETIRE_SECONDS = 150
_LABELS = ("skill_id", "version", "track", "outcome")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600, math.inf)

Audit = Callable[[dict[str, object]], object]
"""Takes an audit line, and writes it somewhere."""


def audit_to_stdout(line: dict[str, object]) -> None:
    try:
        # This gives the text of `json.dumps` in half its time. A line break in a string is escaped.
        lines = pydantic_core.to_json(line, indent=0, ensure_ascii=True)
        text = lines.replace(b",\n", b", ").replace(b"\n", b"")
    except ValueError:  # It holds a lone surrogate.
        text = json.dumps(line).encode()
    STDOUT.write_lines(text + b"\n")


class Auditor:
    """Audits the outcome of a block of code. Any exception in the block comes out as a Failure."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit

    def outcome(self, record: CallRecord) -> contextlib.AbstractContextManager[None]:
        """Audits the block that answers a request."""
        return _Audited(self, record, record.action in _ALWAYS_AUDITED)

    def refusal(self, record: CallRecord) -> contextlib.AbstractContextManager[None]:
        """Audits an earlier block, and only if it fails. The request then goes no further."""
        return _Audited(self, record, audit_success=False)

    def write(self, record: CallRecord, outcome: str) -> None:
        seconds = time.monotonic() - record.started
        if record.action == Action.CALL:
            _count_call(record, outcome, seconds)
        line = audit_line(
            record.request_id,
            record.action,
            record.caller,
            record.skill,
            record.revision,
            record.track,
            outcome,
            seconds,
        )
        if record.run:
            line["run"] = record.run.name
        if record.workspace:
            # With the whole id, whoever reads the log and shares the caller's login could use it.
            line["workspace"] = record.workspace[:11]
        if parent := record.parent:
            line |= parent_fields(str(parent.skill), parent.headers.get("X-Request-Id"))
        if record.cache:
            line["cache"] = record.cache
        if record.fallback:
            line |= {"fallback": record.fallback, "fell_back_from": record.fell_back_from}
        if record.crash or record.stderr:
            line |= crash_fields(record.crash, record.stderr)
        self._audit(line)
        if record.span:
            record.span.end(line, record.version)


class _Audited:
    __slots__ = ("_audit_success", "_auditor", "_record")

    def __init__(self, auditor: Auditor, record: CallRecord, audit_success: bool) -> None:
        self._auditor, self._record, self._audit_success = auditor, record, audit_success

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        auditor, record = self._auditor, self._record
        if error is None:
            if self._audit_success:
                auditor.write(record, ErrorKind.CRASHED if record.crashed else "ok")
        elif isinstance(error, Failure):
            auditor.write(record, error.kind)
        elif isinstance(error, Exception):
            log.error("a request failed", exc_info=error, extra={"request_id": record.request_id})
            auditor.write(record, ErrorKind.INTERNAL)
            message = f"request {record.request_id} met a fault in the gateway"
            raise Failure(ErrorKind.INTERNAL, message) from error
        else:
            auditor.write(record, ErrorKind.CANCELLED)


@dataclass(slots=True)
class _Series:
    counts: list[int] = field(default_factory=lambda: [0] * len(_BUCKETS))
    seconds: float = 0


_series: dict[tuple[str, ...], _Series] = {}


class _Calls(Collector):
    """Exports the series. The library's own metrics would take three locks for each call."""

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily("agent_skill_calls", "Calls and refusals.", labels=_LABELS)
        durations = HistogramMetricFamily(
            "agent_skill_duration_seconds", "Time from request to reply.", labels=_LABELS
        )
        bounds = [floatToGoString(bound) for bound in _BUCKETS]
        for labels, series in _series.copy().items():
            counts = list(accumulate(series.counts))
            calls.add_metric(labels, counts[-1])
            durations.add_metric(labels, list(zip(bounds, counts, strict=True)), series.seconds)
        yield from (calls, durations)


REGISTRY.register(_Calls())


def _count_call(record: CallRecord, outcome: str, seconds: float) -> None:
    # Only names of real skills become labels: a caller must not be able to make series.
    skill_id = "/".join(record.skill) if record.skill and record.authorised else ""
    labels = skill_id, record.version or "", record.track or "", outcome
    series = _series.get(labels) or _series.setdefault(labels, _Series())
    series.counts[bisect_left(_BUCKETS, seconds)] += 1
    series.seconds += seconds


async def retire_series(routes: RouteTable) -> None:
    """Drops the series of versions that no longer serve, once they have had time to be scraped."""
    unrouted_before: set[tuple[str, ...]] = set()
    while True:
        await asyncio.sleep(_RETIRE_SECONDS)
        routed = {("", "")}
        for route in routes:
            versions = [target.revision.contract.version or "" for target in route.targets]
            routed.update(("/".join(route.key), version) for version in ("", *versions))
        unrouted = {labels for labels in _series if labels[:2] not in routed}
        for labels in unrouted & unrouted_before:
            del _series[labels]
        unrouted_before = unrouted - unrouted_before


@lru_cache(maxsize=1)
def _time_at(millisecond: int) -> str:
    return (_EPOCH + timedelta(milliseconds=millisecond)).isoformat(timespec="milliseconds")


def _now() -> str:
    return _time_at(time.time_ns() // 10**6)


def audit_connection(fields: Mapping[str, object], audit: Audit = audit_to_stdout) -> None:
    """Writes the line for one destination of a call, from what its runner says of it."""
    audit({"time": _now(), "logger": "audit", "action": "connect", **fields})


def parent_fields(skill: str, request_id: str | None) -> dict[str, object]:
    """Returns what the line of a nested call adds. Its `caller` is the first caller."""
    return {"parent": skill, "parent_request_id": request_id}


def crash_fields(crash: Mapping[str, object] | None, stderr: str) -> dict[str, object]:
    return {name: value for name, value in (("crash", crash), ("stderr", stderr)) if value}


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
        "time": _now(),
        "logger": "audit",
        "request_id": request_id,
        "action": str(action),  # An enum is slow to write.
        "caller": caller,
        "skill": "/".join(skill)[:128] if skill else None,
        "revision": revision,
        "track": track,
        "outcome": outcome,
        "duration_ms": round(seconds * 1000, 2),
    }
