"""What was stopped under `serve` stays stopped after a restart, and nothing else is kept."""

import shutil

import pytest

from tests.harness.serve import ServeSite
from tests.harness.site import refusal
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

CANARY = {"enabled": True, "traffic_percent": 5, "hash_field": "id"}


@pytest.fixture
def start(adopt, tmp_path):
    sites = []

    def start():
        if sites:
            sites[-1].process.kill()
        env = {"XDG_STATE_HOME": str(tmp_path / "state")}
        sites.append(adopt(ServeSite(tmp_path / "skills", tmp_path / f"{len(sites)}.log", env=env)))
        return sites[-1]

    return start


def outcome(site, name):
    health = site.health(name)
    return health["reason"], health["traffic"]


def test_canaries_holds_and_disable_survive(start):
    site, names = start(), ["aborted", "withdrawn", "running", "rolled-back", "disabled"]
    for name in names:
        site.put(name, echo(1))
    for name in names:
        site.wait_ready(name)
    for name in names[:3]:
        site.deploy(name, echo(2, canary=CANARY))
    site.skillctl("abort", "aborted")
    site.put("withdrawn", echo(2))
    site.wait_stalled("withdrawn", "Withdrawn")
    site.deploy("rolled-back", echo(2))
    site.skillctl("rollback", "rolled-back")
    site.skillctl("disable", "disabled")
    before = {name: outcome(site, name) for name in names}

    site = start()
    assert {name: outcome(site, name) for name in names} == before
    assert site.output("rolled-back", {"id": "a"})["edition"] == 1
    assert refusal(site.call("disabled", {"id": "a"})) == (403, "disabled")

    site.skillctl("enable", "disabled")
    site.skillctl("promote", "running")
    site.process.kill()
    site.put("rolled-back", echo(3) | {"run.py": "import absent_module\n"})
    site.put("running", echo(3, canary=CANARY))
    site = start()
    assert site.output("disabled", {"id": "a"})["edition"] == 1
    assert outcome(site, "rolled-back") == ("CheckFailed", []), "new content replaces kept code"
    assert [share["percent"] for share in site.health("running")["traffic"]] == [100]
    assert "running: warning: The canary was skipped" in site.log()


def test_a_removed_skill_is_remembered_until_it_is_forgotten(start):
    site = start()

    def remove():
        shutil.rmtree(site.folder / "echo")
        wait_for(lambda: "echo" not in site.skillctl("status"))

    site.deploy("echo", echo(1))
    with pytest.raises(AssertionError, match="echo is still in the folder"):
        site.skillctl("forget", "echo")
    remove()
    assert [s["percent"] for s in site.deploy("echo", echo(2, canary=CANARY))["traffic"]] == [95, 5]

    remove()
    site.skillctl("forget", "echo")
    assert [s["percent"] for s in site.deploy("echo", echo(2, canary=CANARY))["traffic"]] == [100]


def test_servers_on_one_skill_follow_each_other(start, adopt, tmp_path):
    site = start()
    site.deploy("echo", echo())
    site.skillctl("disable", "echo")
    env = {"XDG_STATE_HOME": str(tmp_path / "state")}
    other = adopt(ServeSite(site.folder / "echo", tmp_path / "other.log", env=env))
    assert refusal(other.call("echo", {"id": "a"})) == (403, "disabled")

    other.skillctl("enable", "echo")
    site.wait_output("echo", {"id": "a"}, despite=(403, "disabled"))
    assert start().output("echo", {"id": "a"})["edition"] == 1


def test_a_command_fails_if_its_effect_cannot_be_recorded(start, tmp_path):
    (tmp_path / "state").touch()
    site = start()
    site.deploy("echo", echo())
    with pytest.raises(AssertionError, match=r"in force for now.*cannot be recorded"):
        site.skillctl("disable", "echo")
    assert refusal(site.call("echo", {"id": "a"})) == (403, "disabled")


def test_a_damaged_record_ships_nothing(start, tmp_path):
    site = start()
    site.deploy("echo", echo(1))
    site.deploy("echo", echo(2, canary=CANARY))
    [record] = tmp_path.glob("state/**/record.json")
    site.process.kill()
    record.write_text("{")

    health = start().health("echo")
    assert (health["reason"], health["traffic"]) == ("RecordUnreadable", [])
    assert str(record.parent) in health["message"]
