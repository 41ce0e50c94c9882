"""A skill calls the skills that it declares, and nothing else."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.agents import over_http
from tests.harness.cluster import ClusterSite
from tests.harness.commands import skillctl
from tests.harness.composition import CALL, audit_lines, calling, result_of
from tests.harness.load import load
from tests.harness.site import refusal
from tests.harness.skills import echo, probe, typed, write
from tests.harness.waiting import wait_for
from tests.harness.workspaces import RemoteWorkspace

APPEND = """
import pathlib
notes = pathlib.Path("notes.txt")
notes.write_text(notes.read_text() + " child")
pathlib.Path("old.txt").unlink()
return {}
"""
FAMILY = {
    "echo": echo(concurrency=1, scaling={"max": 1}),
    "append": typed(APPEND, workspace=True),
    "parent": calling("echo", "append", workspace=True, concurrency=8, timeout_seconds=60),
}


@pytest.fixture
def family(shared_site):
    shared_site.provide(FAMILY)
    return shared_site


def test_a_skill_reaches_only_what_it_declares_and_sees_no_token(family):
    assert result_of(family, "call('echo', id='a')") == {"id": "a", "edition": 1}
    assert result_of(family, "call('echo')") == {"status": 400, "kind": "invalid_input"}
    assert result_of(family, "call('parent', code='1')") == {"status": 403, "kind": "forbidden"}
    environment = result_of(family, "dict(os.environ)")
    assert (
        environment["SKILL_API"].startswith("http://127.") and "OPENAI_API_KEY" not in environment
    )
    assert not [value for value in environment.values() if "eyJ" in value]


def test_the_api_is_no_way_to_the_network(serve):
    serve.provide({"echo": echo(), "probe": probe(dependencies={"skills": ["echo"]})})
    port = serve.url.rpartition(":")[2]
    assert serve.probe(f"socket.create_connection(('127.0.0.1', {port}))") == "PermissionError"
    datagram = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))"
    assert serve.probe(datagram) == "PermissionError"
    others = "urllib.request.urlopen(os.environ['SKILL_API'] + '/v1/skills')"
    assert serve.probe(others) == "str"  # the reason of an HTTPError


def test_audit_lines_name_the_parent_and_the_first_caller(family):
    result_of(family, "call('echo', id='a')", headers={"X-Request-Id": "first-call"})
    lines = wait_for(lambda: len(found := audit_lines(family, "first-call")) == 2 and found)
    child, parent = sorted(lines, key=lambda line: line["skill"])
    assert (child["parent"], child["parent_request_id"]) == (parent["skill"], "first-call")
    assert child["caller"] == parent["caller"] and child["request_id"] != "first-call"


def test_parent_and_child_see_each_others_files(family):
    workspace = RemoteWorkspace(family, {"old.txt": "old"})
    code = """[
        pathlib.Path('notes.txt').write_text('parent'), call('append'),
        pathlib.Path('notes.txt').read_text(), os.path.exists('old.txt'),
    ]"""
    assert result_of(family, code, headers=workspace.header)[1:] == [{}, "parent child", False]
    assert workspace.contents() == {"notes.txt": "parent child"}


def test_waiting_parents_leave_their_children_room(family):
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda _: result_of(family, "at_once(4, 'echo')"), range(8)))
    assert results == [[{"id": str(n), "edition": 1} for n in range(4)]] * 8


def test_cancelling_a_parent_cancels_its_children(site):
    held = typed("time.sleep(150)", timeout_seconds=200)
    site.provide({"held": held, "parent": calling("held", timeout_seconds=200)})
    with site.runner_log() as log:
        id = site.submit("parent", {"code": "call('held')"})
        site.run(id, "Running")
        wait_for(lambda: log().count('"started"') >= 2)
    site.http.delete(f"/runs/{id}")
    [line] = wait_for(lambda: audit_lines(site, '"parent_request_id"'))
    assert line["outcome"] == "cancelled" and line["skill"].endswith("held")


def test_a_child_ends_by_its_parents_deadline(serve):
    serve.provide({"echo": echo(), "parent": calling("echo", timeout_seconds=1)})
    reply = serve.call("parent", {"code": "[call('echo', id='a', seconds=15), time.sleep(15)]"})
    assert refusal(reply) == (504, "timeout")
    [line] = wait_for(lambda: audit_lines(serve, '"parent_request_id"'))
    assert line["outcome"] in ("timeout", "cancelled")


def test_a_thread_that_outlives_its_call_reaches_nothing(serve):
    body = f"""{CALL}
import threading, kept

def late():
    while call("echo", id="late").get("id"):
        kept.began.set()

def run():
    try:
        late()
    except OSError:
        pass
    kept.ended.set()

if request["start"]:
    threading.Thread(target=run).start()
    kept.began.wait()
    return {{}}
return {{"ended": kept.ended.is_set()}}
"""
    files = typed(body, {"start": "boolean"}, isolation="worker", dependencies={"skills": ["echo"]})
    kept = "import threading\nbegan, ended = threading.Event(), threading.Event()"
    serve.provide({"echo": echo(), "parent": files | {"kept.py": kept}})
    serve.output("parent", {"start": True})
    wait_for(lambda: serve.output("parent", {"start": False})["ended"])


async def test_confirmation_and_hints_spread_upward(serve):
    serve.provide({"echo": echo(confirm=True), "parent": calling("echo")})
    code = "call('echo', id='a')"
    assert refusal(serve.call("parent", {"code": code})) == (428, "confirmation_required")
    assert result_of(serve, code, headers={"X-Skill-Confirm": "true"})["id"] == "a"
    async with over_http(serve, "legacy") as client:
        [tool] = [tool for tool in (await client.list_tools()).tools if tool.name == "parent"]
    assert tool.annotations.destructive_hint and not tool.annotations.read_only_hint


def test_a_child_follows_the_first_callers_canary_header(serve):
    canary = {"enabled": True, "traffic_percent": 50, "hash_field": "header:X-User"}
    serve.provide({"echo": echo(1), "parent": calling("echo")})
    serve.deploy("echo", echo(2, canary=canary))
    users = [{"X-User": str(number)} for number in range(16)]
    direct = [serve.call("echo", {"id": "a"}, user).json()["edition"] for user in users]
    nested = [result_of(serve, "call('echo', id='a')['edition']", headers=user) for user in users]
    assert nested == direct and set(direct) == {1, 2}


def test_a_skill_waits_for_its_dependencies_which_cannot_be_edited_out_of_range(site):
    site.put("parent", calling("echo>=1.2,<2"))
    assert "no skill echo" in site.wait_stalled("parent", "DependencyMissing")["message"]
    site.put("echo", echo(1, version="1.1.0"))
    assert "version 1.1.0" in site.wait_stalled("parent", "DependencyUnmet")["message"]
    site.deploy("echo", echo(2, version="1.2.0"))
    site.wait_ready("parent")

    site.put("echo", echo(3, version="2.0.0"))
    assert "parent needs echo" in site.wait_stalled("echo", "BreaksDependant")["message"]
    assert result_of(site, "call('echo', id='a')")["edition"] == 2

    site.skillctl("disable", "echo")
    assert result_of(site, "call('echo', id='a')")["kind"] == "disabled"
    site.wait_stalled("parent", "DependencyDisabled")
    site.skillctl("enable", "echo")
    site.skillctl("rollback", "echo")
    site.wait_stalled("parent", "DependencyUnmet")
    wait_for(lambda: result_of(site, "call('echo', id='a')").get("kind") == "unavailable")

    if isinstance(site, ClusterSite):
        site.kubectl("delete", "configmap", "echo")
    else:
        shutil.rmtree(site.folder / "echo")
    site.wait_stalled("parent", "DependencyMissing")


def tracks(site, name):
    return [share["track"] for share in site.health(name)["traffic"]]


def test_two_edits_that_need_each_other_fail_no_call(site):
    site.provide({"echo": echo(1), "parent": calling("echo<2")})
    site.put("echo", echo(2, version="2.0.0"))
    site.wait_stalled("echo", "BreaksDependant")

    with load(
        site, "parent", lambda _: {"code": "call('echo', id='a')['edition']"}, 2, 10
    ) as calls:
        site.put("parent", calling("echo>=2") | {"run.py": "import not_there_at_all"})
        wait_for(lambda: tracks(site, "echo") == ["stable", "previous"])
        site.wait_stalled("parent", "CheckFailed")
        assert result_of(site, "call('echo', id='a')")["edition"] == 1
        wait_for(lambda: site.output("echo", {"id": "a"})["edition"] == 2)

        site.deploy("parent", calling("echo>=2"))
        wait_for(lambda: tracks(site, "echo") == ["stable"])
        assert result_of(site, "call('echo', id='a')")["edition"] == 2
    assert not calls.failures


def test_a_cycle_is_refused_in_status(serve):
    serve.put("one", calling("two"))
    serve.put("two", calling("one"))
    assert "one → two → one" in serve.wait_stalled("one", "DependencyCycle")["message"]
    serve.put("two", echo())
    serve.wait_ready("one")


def test_calls_nest_five_deep_and_no_deeper(serve):
    chain = {f"level-{n}": calling(f"level-{n + 1}") for n in range(1, 6)}
    serve.provide(chain | {"level-6": probe()})
    code = "6"
    for level in range(6, 1, -1):
        code = f"call('level-{level}', code={code!r})['result']"
    assert result_of(serve, code, "level-1") == "6"
    serve.put("level-0", calling("level-1"))
    assert "5 deep" in serve.wait_stalled("level-0", "DependencyCycle")["message"]


def test_graph_shows_who_uses_what(family, tmp_path):
    for name, files in FAMILY.items():
        write(tmp_path / "copy" / name, files)
    on_disk = skillctl("graph", tmp_path / "copy")
    assert on_disk.splitlines() == ["parent 1.0.0", "├── append 1.0.0", "└── echo 1.0.0"]
    assert family.skillctl("graph") == on_disk
    mermaid = skillctl("graph", tmp_path / "copy", "--format", "mermaid")
    assert mermaid.startswith("flowchart") and mermaid.count("-->") == 2


@pytest.mark.parametrize("way", ["rollback", "revert"])
def test_a_previous_revision_can_be_stable_again(serve, way):
    first = echo(1, scaling={"min": 0})
    serve.provide({"echo": first, "parent": calling("echo<2")})
    serve.put("parent", calling("echo>=2") | {"run.py": "import not_there_at_all"})
    serve.deploy("echo", echo(2, version="2.0.0"))
    assert tracks(serve, "echo") == ["stable", "previous"]
    serve.put("parent", calling("echo<2"))
    serve.wait_stalled("parent", "DependencyUnmet")
    if way == "rollback":
        serve.skillctl("rollback", "echo")
    else:
        serve.put("echo", first)
    serve.wait_ready("parent")
    assert tracks(serve, "echo") == ["stable"] and serve.output("echo", {"id": "a"})["edition"] == 1
