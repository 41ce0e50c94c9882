"""A workflow is a typed skill whose code is its steps."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.harness.agents import facts_of, named, over_http
from tests.harness.cluster import ClusterSite
from tests.harness.commands import SKILLCTL
from tests.harness.composition import audit_lines, workflow
from tests.harness.site import STREAM, body_of, events, refusal
from tests.harness.skills import echo, shipped, typed, write
from tests.harness.waiting import wait_for
from tests.harness.workspaces import RemoteWorkspace

NOTE = """
import pathlib
if request["text"] == "bad":
    print(json.dumps({"error": "E_BAD", "message": "That text is bad."}))
    sys.exit(1)
notes = pathlib.Path("notes.txt")
before = notes.read_text() if notes.exists() else ""
notes.write_text(before + request["text"] + ";")
return {"before": before}
"""
NOTER = typed(
    NOTE,
    {"text": "string"},
    {"before": "string"},
    workspace=True,
    errors=[{"code": "E_BAD", "meaning": "The text is bad"}],
)


def note(id, text, **more):
    return {"id": id, "uses": "note", "with": {"text": text}, **more}


def undone(id, **more):
    return note(id, id, undo={"uses": "note", "with": {"text": f"undo {id}"}}, **more)


def each_of(skill, **settings):
    step = {"id": "each", "uses": skill, "for_each": "${{ inputs.ids }}", "max_parallel": 8}
    steps = [step | {"with": {"id": "${{ item }}"}}]
    outputs = {"ids": ("array", "steps.each.map(one, one.id)")}
    return workflow(steps, {"ids": "array"}, outputs, **settings)


SKILLS = {
    "note": NOTER,
    "chain": workflow(
        [
            note("first", "${{ inputs.text }}"),
            note("never", "x", **{"if": "${{ steps.first.before == 'no' }}"}),
            note("last", "after '${{ steps.first.before }}'", needs=["never"]),
        ],
        {"text": "string"},
        {"seen": ("string", "steps.last.before"), "skipped": ("boolean", "steps.never == null")},
    ),
    "saga": workflow(
        [undone("a"), undone("b", needs=["a"]), note("c", "${{ inputs.text }}", needs=["b"])],
        {"text": "string"},
    ),
}


@pytest.fixture
def flows(shared_site):
    shared_site.provide(SKILLS)
    return shared_site


def test_steps_pass_files_through_a_temporary_or_a_given_workspace(flows):
    assert flows.output("chain", {"text": "one"}) == {"seen": "one;", "skipped": True}
    workspace = RemoteWorkspace(flows, {"notes.txt": "zero;"})
    assert body_of(workspace.call("chain", text="one"))["seen"] == "zero;one;"
    assert workspace.contents() == {"notes.txt": "zero;one;after 'zero;';"}
    assert refusal(flows.call("chain", {"text": []})) == (400, "invalid_input")


def test_an_error_names_its_step_and_progress_shows_each(flows):
    error = body_of(flows.call("chain", {"text": "bad"}), 422)
    assert error["error"] == "E_BAD" and "step first (note)" in error["message"]
    with flows.http.stream("POST", "/skills/chain", json={"text": "a"}, headers=STREAM) as reply:
        *progress, (last, _) = events(reply)
    assert last == "result"
    assert [tuple(event["data"].values()) for _, event in progress] == [
        ("first", "running"),
        ("first", "succeeded"),
        ("never", "skipped"),
        ("last", "running"),
        ("last", "succeeded"),
    ]


def test_finished_steps_are_undone_in_reverse(flows):
    workspace = RemoteWorkspace(flows)
    error = body_of(workspace.call("saga", text="bad"), 422)
    assert "step c" in error["message"] and "Undone: b, a." in error["message"]
    assert workspace.contents() == {"notes.txt": "a;b;undo b;undo a;"}


def test_a_run_has_a_temporary_workspace_too(shared_serve):
    shared_serve.provide(SKILLS)
    run = shared_serve.run(shared_serve.submit("chain", {"text": "one"}))
    assert run["output"] == {"seen": "one;", "skipped": True}


async def test_a_workflow_is_described_and_is_an_mcp_tool(flows):
    assert body_of(flows.http.get("/skills/chain"))["input_schema"]["properties"].keys() == {"text"}
    assert "chain" in flows.http.get(f"{flows.url}/openapi.json").text
    async with over_http(flows, "legacy") as client:
        skill = {"name": named(flows, "chain")}
        assert "input_schema" in (await client.call_tool("read_skill", skill)).content[-1].text
        arguments = skill | {"input": {"text": "one"}}
        assert facts_of(await client.call_tool("call_skill", arguments))["seen"] == "one;"


def slow_saga(note="note"):
    back = {"uses": note, "with": {"text": "undo a"}}
    wait = {"id": "wait", "uses": "echo", "needs": ["a"], "with": {"id": "a", "seconds": 100}}
    return workflow([undone("a") | {"uses": note, "undo": back}, wait])


SLOW = {"note": NOTER, "echo": echo(timeout_seconds=120), "saga": slow_saga("note<2")}


def begin_slow_saga(site):
    """Returns once its first step is done."""
    site.provide(SLOW)
    workspace = RemoteWorkspace(site)
    id = site.submit("saga", {}, workspace.header)
    waiting = {"step": "wait", "state": "running"}
    wait_for(lambda: (site.run(id, "Running").get("progress") or {}).get("data") == waiting)
    return id, workspace


def test_a_cancelled_run_is_undone_by_the_version_that_it_began_with(site):
    id, workspace = begin_slow_saga(site)
    newer = typed("return {}", {"text": "string"}, workspace=True, version="2.0.0")
    site.put("note", newer)
    site.deploy("saga", slow_saga("note>=2"))
    site.wait_ready("note")
    site.http.delete(f"/runs/{id}")
    assert site.run(id)["phase"] == "Cancelled"
    assert workspace.contents() == {"notes.txt": "a;undo a;"}
    wait_for(lambda: len(site.health("note")["traffic"]) == 1)


def test_deleting_a_workflow_undoes_its_runs(site):
    id, workspace = begin_slow_saga(site)
    if isinstance(site, ClusterSite):
        site.kubectl("delete", "configmap", "saga")
    else:
        shutil.rmtree(site.folder / "saga")
    assert "Undone: a." in site.run(id, "Cancelled")["error"]["message"]
    assert workspace.contents() == {"notes.txt": "a;undo a;"}


def test_stopping_the_server_undoes_its_runs(serve):
    begin_slow_saga(serve)
    serve.close()
    outcomes = [line["outcome"] for line in audit_lines(serve, '"action": "run"')]
    assert outcomes == ["ok", "cancelled", "ok", "cancelled"]


def test_ctrl_c_undoes_a_workflow_that_is_run_from_its_folder(tmp_path):
    for name, files in SLOW.items():
        write(tmp_path / name, files)
    command = [SKILLCTL, "run", tmp_path / "saga"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as run:
        assert any('"wait"' in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGINT)
        assert '{"step": "a", "state": "undone"}' in run.stderr.read()
    assert run.returncode == 130


@pytest.mark.parametrize("idempotent", [True, False])
def test_a_crashed_step_is_retried_only_if_its_skill_is_idempotent(serve, idempotent):
    step = {"id": "shaky", "uses": "crash", "retries": 2}
    serve.provide({"crash": typed("1 / 0", idempotent=idempotent), "flow": workflow([step])})
    error = body_of(serve.call("flow", {}), 502)
    assert error["kind"] == "step_failed" and "ZeroDivisionError" in error["message"]
    assert len(audit_lines(serve, '"parent_request_id"')) == (3 if idempotent else 1)


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}], ids=["call", "run"])
def test_a_script_that_exits_with_a_code_fails_its_step_unless_that_is_allowed(serve, headers):
    script = {"SKILL.md": "---\ndescription: Exits.\n---\n", "go.sh": 'echo why >&2; exit "$1"'}
    step = {"id": "go", "uses": "exit", "allowed_exit_codes": [1]}
    step["with"] = {"script": "go.sh", "args": ["${{ inputs.code }}"]}
    flow = workflow([step], {"code": "string"}, {"code": ("integer", "steps.go.exit_code")})
    serve.provide({"exit": script, "flow": flow})

    def call(code):
        return serve.call("flow", {"code": code}, dict.fromkeys(headers, code))

    assert [body_of(call(code)) for code in "01"] == [{"code": 0}, {"code": 1}]
    assert "step go (exit) gave skill_error: the script exited with 2. why" in call("2").text


def test_a_thousand_items_keep_their_order_and_more_are_refused(serve):
    serve.provide({"echo": echo(isolation="worker"), "each": each_of("echo")})
    ids = [str(number) for number in range(1000)]
    assert serve.output("each", {"ids": ids}) == {"ids": ids}
    error = body_of(serve.call("each", {"ids": [*ids, "more"]}), 502)
    assert "step each" in error["message"] and "1,000" in error["message"]


def test_examples_gate_an_edit_and_a_canary_splits_it(site):
    def flow(edition, **settings):
        step = {"id": "one", "uses": "echo", "with": {"id": "${{ inputs.id }}"}}
        mocks = [{"skill": "echo", "output": {"id": "a", "edition": 0}}]
        examples = [{"input": {"id": "a"}, "mocks": mocks}]
        outputs = {"edition": ("integer", edition)}
        return workflow([step], {"id": "string"}, outputs, examples=examples, **settings)

    def editions():
        return {site.output("flow", {"id": str(key)})["edition"] for key in range(16)}

    site.provide({"echo": echo(), "flow": flow("1")})
    site.put("flow", flow("2 / steps.one.edition"))
    assert "zero" in site.wait_stalled("flow", "CheckFailed")["message"]
    site.deploy(
        "flow", flow("2", canary={"enabled": True, "traffic_percent": 50, "hash_field": "id"})
    )
    wait_for(lambda: editions() == {1, 2})
    site.skillctl("abort", "flow")
    assert editions() == {1}


def test_the_promotion_branches_and_takes_its_discount_back(serve):
    serve.provide(
        shipped("check-stock-v1", "set-discount-v1", "send-sms-v1", "launch-promotion-v1")
    )
    assert serve.output("launch-promotion-v1", {"sku": "B2"}) == {"discounted": False, "sent": 0}

    shop = RemoteWorkspace(serve)
    failed = shop.call("launch-promotion-v1", sku="A1", phones=["nobody"])
    assert body_of(failed, 422)["error"] == "E_BAD_NUMBER"
    assert json.loads(shop.get("discounts.json")) == {"A1": 0}

    launched = shop.call("launch-promotion-v1", sku="A1", phones=["+15550100", "+15550101"])
    assert body_of(launched) == {"discounted": True, "sent": 2}
    assert shop.get("outbox/15550101.txt") == b"A1 is now 20% off."
