"""An edit that fails its checks never reaches a caller, and its author learns where and why."""

import json

import pytest

from tests.harness.cluster import ClusterSite
from tests.harness.site import refusal
from tests.harness.skills import echo, edited, sample, typed
from tests.harness.waiting import wait_for

NAME = "word-count-v1"
GOOD = sample("contract-en")
REQUEST = {"text": "tea or more tea"}


def assert_reported(site, reason, message):
    if isinstance(site, ClusterSite):
        stalled = site.condition(NAME, "Stalled")
        assert (stalled["status"], stalled["reason"]) == ("True", reason)
        assert message in stalled["message"]

    def announced():
        if isinstance(site, ClusterSite):
            events = [event for event in site.warnings(NAME) if event["reason"] == reason]
            assert any(message in event["message"] for event in events), events
        else:
            assert message in site.log()
        return True

    wait_for(announced, timeout=20)


@pytest.mark.parametrize(
    ("path", "old", "new", "reason", "cause"),
    [
        ("skill.md", "| top | integer | no | 3 |", "| top | integer |", "InvalidSource", "cell"),
        ("run.py", "if not words:", "if not words", "InvalidSource", "expected ':'"),
        ("skill.md", '{"text": "tea or more tea"', '{"text": " "', "CheckFailed", "E_SKILL_001"),
    ],
    ids=["broken table", "syntax error", "failing example"],
)
def test_the_old_revision_serves_until_a_good_edit(site, path, old, new, reason, cause):
    serving = site.deploy(NAME, GOOD)["traffic"]
    bad, place = edited(GOOD, path, old, new)

    site.put(NAME, bad)
    health = site.wait_stalled(NAME, reason)

    assert f"{place}:" in health["message"]
    assert cause in health["message"]
    assert_reported(site, reason, f"{place}:")
    assert (health["serving"], health["traffic"]) == (True, serving)
    assert site.output(NAME, REQUEST)["words"] == 4

    site.deploy(NAME, edited(GOOD, "run.py", "len(words)", "len(set(words))")[0])
    assert site.output(NAME, REQUEST)["words"] == 3


def test_a_broken_edit_still_disables_the_skill_and_narrows_its_scope(site):
    site.deploy("echo", echo(scope="public"))
    site.put("echo", echo(scope="team-a", enabled=False) | {"run.py": "def broken(:\n"})
    site.wait_stalled("echo", "InvalidSource")

    assert refusal(site.call("echo", {"id": "a"})) == (403, "disabled")
    assert json.loads(site.skillctl("status", "echo", "--json"))[0]["live"]["scope"] == "team-a"


def test_an_image_that_cannot_start(cluster):
    cluster.deploy(NAME, GOOD)
    image = "localhost/missing:1"
    cluster.grant(images=[image])

    cluster.put(
        NAME, edited(GOOD, "skill.md", "scope: public", f"scope: public\nimage: {image}")[0]
    )
    cluster.wait_stalled(NAME, "PodsFailing")

    assert_reported(cluster, "PodsFailing", image)
    assert cluster.output(NAME, REQUEST)["words"] == 4

    cluster.put(NAME, GOOD)
    cluster.wait_ready(NAME)


def test_a_broken_serving_revision_does_not_block_its_fix(site):
    site.deploy("fragile", typed("return 1 / 0", {"id": "string"}, {"id": "string"}))
    assert refusal(site.call("fragile", {"id": "a"})) == (502, "crashed")

    site.deploy("fragile", echo())

    assert site.output("fragile", {"id": "a"})["id"] == "a"


def test_a_skill_that_never_worked_does_not_block_its_fix(site):
    site.put(NAME, edited(GOOD, "run.py", "import sys", "import sys, absent_module")[0])
    health = site.wait_stalled(NAME, "CheckFailed")
    assert "absent_module" in health["message"]
    assert not health["serving"]

    site.deploy(NAME, GOOD)

    assert site.output(NAME, REQUEST)["words"] == 4


def test_serve_loads_no_file_that_is_still_being_written(serve):
    total = "return {'sum': sum(map(int, open(os.environ['SKILL_DIR'] + '/data.txt')))}"
    before = serve.deploy("total", typed(total) | {"data.txt": "0\n"})["traffic"]
    with (serve.folder / "total/data.txt").open("w") as file:
        print("1\n2", file=file, flush=True)
        serve.deploy("later", echo())  # The scan that found this one has seen the half file.
        health = serve.health("total")
        assert (health["ready"], health["traffic"]) == (True, before)
        print("3", file=file)
    wait_for(lambda: serve.output("total", {}) == {"sum": 6})
