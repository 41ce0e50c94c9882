"""The same rules pin, queue, audit and analyse runs on a cluster and under `serve`."""

import json
import shutil
from contextlib import closing
from http.client import HTTPConnection

from tests.harness.serve import ServeSite
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

ONE_AT_A_TIME = {"mode": "job", "timeout_seconds": 120, "scaling": {"min": 0, "max": 1}}


def fill_the_slot(site):
    """Returns a run that goes on until it is cancelled, and one that is queued behind it."""
    running = site.submit("echo", {"id": "a", "seconds": 100})
    site.run(running, "Running")
    queued = site.submit("echo", {"id": "b"})
    site.run(queued, "Queued")
    return running, queued


def audited_runs(site):
    """Returns the audit lines of the runs of `echo` that have ended, by the run's name."""
    text = site.log() if isinstance(site, ServeSite) else site.skillctl("logs", "echo", "--json")
    lines = [json.loads(line) for line in text.splitlines() if '"action": "run"' in line]
    return {line["run"]: line for line in lines}


def test_a_swap_leaves_running_and_queued_runs_on_their_revision(site):
    site.deploy("echo", echo(1, **ONE_AT_A_TIME))
    running, queued = fill_the_slot(site)

    site.deploy("echo", echo(2, **ONE_AT_A_TIME))
    later = site.submit("echo", {"id": "c"})
    site.run(later, "Queued")
    site.run(running, "Running")
    site.http.delete(f"/runs/{running}")
    assert [site.run(id)["output"]["edition"] for id in (queued, later)] == [1, 2]


def test_a_queued_run_leaves_a_revision_that_was_rolled_back(site):
    site.deploy("echo", echo(1, **ONE_AT_A_TIME))
    site.deploy("echo", echo(2, **ONE_AT_A_TIME))
    running, queued = fill_the_slot(site)

    site.skillctl("rollback", "echo")
    site.http.delete(f"/runs/{running}")
    assert site.run(queued)["output"]["edition"] == 1


def test_a_queued_run_does_not_start_once_its_skill_is_disabled_and_each_end_is_audited(site):
    [share] = site.deploy("echo", echo(**ONE_AT_A_TIME))["traffic"]
    done = site.submit("echo", {"id": "a"}, {"X-Request-Id": "the-first"})
    site.run(done)
    running, queued = fill_the_slot(site)

    site.skillctl("disable", "echo")
    site.http.delete(f"/runs/{running}")
    assert site.run(queued)["error"]["kind"] == "disabled"

    wait_for(lambda: len(audited_runs(site)) == 3)
    audited = audited_runs(site)
    lines = [audited[id.rpartition("__")[2]] for id in (done, running, queued)]
    assert [line["outcome"] for line in lines] == ["ok", "cancelled", "disabled"]
    assert (lines[0]["request_id"], lines[0]["revision"]) == ("the-first", share["revision"])
    assert lines[0]["caller"]


def test_runs_follow_the_canary_split_and_count_once_in_its_analysis(site):
    canary = {"enabled": True, "traffic_percent": 50, "hash_field": "header:X-User"}
    site.deploy("echo", echo(1, mode="job"))
    site.deploy("echo", echo(2, mode="job", canary=canary))

    # The split is the same in every release, so these two users stay on their tracks.
    ids = [site.submit("echo", {"id": "a"}, {"X-User": user}) for user in ("cy", "ann")]
    runs = [site.run(id) for id in ids]
    ran = [(run["track"], run["output"]["edition"]) for run in runs]
    assert ran == [("stable", 1), ("canary", 2)]

    def counted():
        [status] = json.loads(site.skillctl("status", "echo", "--json"))
        return [status["analysis"].get(track, {}).get("calls") for track in ("stable", "canary")]

    wait_for(lambda: counted() == [1, 1])


def test_a_replaced_revision_gets_its_turn_for_the_runs_that_it_admitted(serve):
    alone = {"concurrency": False, "timeout_seconds": 120}
    serve.deploy("echo", echo(1, **alone))
    ids = [serve.submit("echo", {"id": str(number), "seconds": 1}) for number in range(3)]
    serve.run(ids[-1], "Queued", "Starting", "Running", "Succeeded")
    serve.deploy("echo", echo(2, **alone))
    assert serve.output("echo", {"id": "call"})["edition"] == 2
    assert [serve.run(id)["output"]["edition"] for id in ids] == [1, 1, 1]


def test_the_runs_of_a_deleted_skill_fail(serve):
    serve.deploy("echo", echo(**ONE_AT_A_TIME))
    ids = fill_the_slot(serve)
    shutil.rmtree(serve.folder / "echo")
    assert [serve.run(id)["error"]["kind"] for id in ids] == ["not_found", "not_found"]


def test_a_reply_names_the_revision_that_made_its_result(site):
    def call():
        return site.http.post("/skills/echo", json={"id": "a"}, headers={"Idempotency-Key": "one"})

    [first] = site.deploy("echo", echo(1, **ONE_AT_A_TIME))["traffic"]
    assert call().json()["edition"] == 1
    site.deploy("echo", echo(2, **ONE_AT_A_TIME))
    repeat = call()
    assert (repeat.json()["edition"], repeat.headers["X-Skill-Revision"]) == (1, first["revision"])


def test_a_stopping_server_does_not_work_through_its_queue(serve):
    serve.deploy("echo", echo(**ONE_AT_A_TIME))
    running = serve.submit("echo", {"id": "a", "seconds": 100})
    serve.run(running, "Running")
    key = {"Idempotency-Key": "b"}
    serve.run(serve.submit("echo", {"id": "b"}, key), "Queued")
    waiting = HTTPConnection(serve.url.removeprefix("http://"), timeout=30)
    with closing(waiting):
        waiting.request("POST", "/v1/skills/echo", '{"id": "b"}', key)
        serve.run(running, "Running")  # A later request has been answered, so that one is in.
        serve.process.terminate()
        assert json.load(waiting.getresponse())["message"] == "the server is stopping"
    assert serve.process.wait(30) == 0
