"""The audit line is the text that `json.dumps` would write, and the metrics count each call."""

import json
import time
from datetime import datetime

import pytest
from prometheus_client import REGISTRY

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls import audit
from skill_operator.calls.context import CallRecord


@pytest.mark.parametrize("text", ["plain", 'a,\n"b": é😀\\\r', "\ud800"], ids=ascii)
def test_a_line_is_one_line_of_ascii(monkeypatch, text):
    written, lines = [], []
    monkeypatch.setattr(audit.STDOUT, "write_lines", written.append)
    record = CallRecord("id", caller=text, stderr=text, crash={"frames": [text, "b.py:1"]})
    before = time.time()
    audit.Auditor(lines.append).write(record, "crashed")
    audit.audit_to_stdout(lines[0])
    assert written == [json.dumps(lines[0]).encode() + b"\n"]
    assert before - 0.001 <= datetime.fromisoformat(lines[0]["time"]).timestamp() <= time.time()


def test_durations_fall_into_cumulative_buckets():
    skill, auditor = ObjectKey("metrics", "buckets"), audit.Auditor(lambda _: None)
    for seconds in (3, 40, 700):
        started = time.monotonic() - seconds
        auditor.write(CallRecord(skill=skill, authorised=True, started=started), "ok")

    def sample(name, **more):
        labels = {"skill_id": "metrics/buckets", "version": "", "track": "", "outcome": "ok"}
        return REGISTRY.get_sample_value(f"agent_skill_{name}", labels | more)

    buckets = [sample("duration_seconds_bucket", le=le) for le in ("2.5", "30.0", "600.0", "+Inf")]
    assert buckets == [0, 1, 2, 3]
    assert sample("calls_total") == sample("duration_seconds_count") == 3
    assert sample("duration_seconds_sum") >= 743
