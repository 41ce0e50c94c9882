"""An edit swaps a skill with no call failed, repeated or cut short."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.load import load
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


def starts(log):
    """How often runners started each request id."""
    records = (json.loads(line) for line in re.findall(r"^\{.*\}$", log, re.MULTILINE))
    return Counter(record["request_id"] for record in records if record.get("event") == "started")


@pytest.mark.timeout(600)
def test_twenty_edits_under_load(site):
    site.deploy("echo", echo(0))

    with site.runner_log() as log:
        with load(site, "echo") as calls:
            for edition in range(1, 21):
                site.deploy("echo", echo(edition))
                assert site.output("echo", {"id": "probe"})["edition"] == edition

        assert calls.failures == []
        assert all(json.loads(call.text)["id"] == call.id for call in calls)
        ids = {call.headers["X-Request-Id"] for call in calls}
        assert len(ids) == len(calls)
        wait_for(lambda: ids <= starts(log()).keys(), timeout=10)
        assert [id for id, count in starts(log()).items() if count > 1 and id] == []


def test_a_long_call_finishes_on_the_revision_where_it_began(site):
    site.deploy("echo", echo(1, timeout_seconds=30))

    with site.runner_log() as log, ThreadPoolExecutor() as pool:
        request = {"id": "long", "seconds": 20}
        long_call = pool.submit(site.call, "echo", request, {"X-Request-Id": "long-call"})
        wait_for(lambda: starts(log())["long-call"])

        site.deploy("echo", echo(2, timeout_seconds=30))

        assert site.output("echo", {"id": "short"})["edition"] == 2
        assert long_call.result().json() == {"id": "long", "edition": 1}
        assert starts(log())["long-call"] == 1
