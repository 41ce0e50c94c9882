"""A revision gets the launcher that suits its entrypoint, and all keep to one protocol."""

import pytest

ENTRYPOINT = """
    import json, os, sys, library
    status = json.load(sys.stdin)
    print("[event] step", json.dumps({"id": os.environ["SKILL_REQUEST_ID"]}))
    print("a log", file=sys.stderr)
    print(json.dumps({"pid": os.getpid(), "importer": library.pid, "error": "E_OWN"}))
    sys.exit(status)
"""
LAUNCHERS = {
    "fork": ("", False),
    "spawn": ("import random\ngenerator = random.Random()", False),  # forks would share it
    "worker": ("", True),
}
HEADERS = {"X-Request-Id": "r1", "X-Skill-Progress": "1", "X-Skill-Logs": "1"}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_launcher_gives_progress_output_logs_and_errors(start, tmp_path, launcher):
    library, worker = LAUNCHERS[launcher]
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/library.py").write_text(f"import os\npid = os.getpid()\n{library}")
    runner = start(
        ENTRYPOINT, flags=["--local", "--packages", tmp_path / "packages"], worker=worker
    )

    event, first = runner.request("/call", 0, HEADERS)[1]
    failed, second = runner.call(1, HEADERS), runner.output(0, HEADERS)

    assert event == {"event": "step", "data": {"id": "r1"}}
    assert first["logs"] == failed["logs"] == "a log"
    assert failed["error"] == {"kind": "skill_error", "code": "E_OWN", "message": "a log"}
    assert (first["output"]["pid"] == second["pid"]) == (launcher == "worker")
    assert (second["importer"] != second["pid"]) == (launcher == "fork")
