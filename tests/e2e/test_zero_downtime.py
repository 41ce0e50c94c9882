"""An edit swaps a skill with no call failed, repeated or cut short."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.load import load
from tests.harness.skills import echo, typed, write
from tests.harness.waiting import wait_for


def starts(log):
    """How often runners started each request id."""
    records = (json.loads(line) for line in re.findall(r"^\{.*\}$", log, re.MULTILINE))
    return Counter(record["request_id"] for record in records if record.get("event") == "started")


@pytest.mark.timeout(600)
@pytest.mark.repeats(4, bench=20)
def test_edits_under_load(site, repeats):
    site.deploy("echo", echo(0))

    with site.runner_log() as log:
        with load(site, "echo") as calls:
            for edition in range(1, repeats + 1):
                site.deploy("echo", echo(edition))
                assert site.output("echo", {"id": "probe"})["edition"] == edition

        assert calls.failures == []
        assert all(json.loads(call.text)["id"] == call.id for call in calls)
        ids = {call.headers["X-Request-Id"] for call in calls}
        assert len(ids) == len(calls)
        wait_for(lambda: ids <= starts(log()).keys(), timeout=10)
        assert [id for id, count in starts(log()).items() if count > 1 and id] == []


def test_serve_follows_saves_in_a_folder_that_was_moved_in(serve):
    reads = typed("return {'text': open(f'{os.path.dirname(__file__)}/data/a.txt').read()}")
    serve.deploy("reads", reads | {"data/a.txt": "moved in"})
    assert serve.output("reads", {}) == {"text": "moved in"}

    write(serve.folder / "reads", reads | {"data/a.txt": "saved"})
    wait_for(lambda: serve.output("reads", {}) == {"text": "saved"})


def held(edition):
    """Sleeps for `seconds`, and then returns once the file `until` is in its volume."""
    body = f"""
    time.sleep(request["seconds"])
    while not os.path.exists(request["until"]):
        time.sleep(0.05)
    return {{"edition": {edition}}}
    """
    volume = {"volumes": [{"claim": "data", "path": "/data"}], "workdir": "/data"}
    inputs = {"seconds": "number", "until": "string"}
    return typed(body, inputs, permissions=volume, timeout_seconds=80)


def test_a_long_call_finishes_on_the_revision_where_it_began(site_with_volume):
    site, data = site_with_volume
    site.deploy("held", held(1))

    with site.runner_log() as log, ThreadPoolExecutor() as pool:
        # This is longer than a pod with no calls is given to stop.
        request = {"seconds": 20, "until": "release"}
        long_call = pool.submit(site.call, "held", request, {"X-Request-Id": "long-call"})
        try:
            wait_for(lambda: starts(log())["long-call"])

            [share] = site.deploy("held", held(2))["traffic"]

            assert site.output("held", {"seconds": 0, "until": "file"}) == {"edition": 2}
            assert not long_call.done(), "the long call must span the whole swap"
        finally:
            (data / "release").touch()
        reply = long_call.result()
        assert reply.json() == {"edition": 1}
        assert reply.headers["X-Skill-Revision"] != share["revision"]
        assert starts(log())["long-call"] == 1
