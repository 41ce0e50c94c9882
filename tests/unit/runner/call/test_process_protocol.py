"""What a skill's exit status and output become."""

import json
import shutil
from pathlib import Path

import pytest

INPUTS = Path(__file__).parents[3] / "inputs"
EXEC = "import json, os, sys\nexec(json.load(sys.stdin))"
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")


def test_a_pretty_printed_result_is_found_between_logs(start):
    runner = start((INPUTS / "skill-yaml/main.py").read_text())
    request = {"after": "2027-01-04T09:00:00+00:00", "length": "short"}
    result = runner.call(request, {"X-Skill-Logs": "1"})
    assert [slot["minutes"] for slot in result["output"]["slots"]] == [25, 25]
    assert result["logs"] == "looking for slots\ndone"


@pytest.mark.parametrize("spawned", [False, True])
def test_each_ending_has_its_own_error(start, spawned):
    runner = start({"run.py": EXEC, **({"sitecustomize.py": ""} if spawned else {})})
    own = """print('{"error": "E_1", "message": "no words"}'); sys.exit(1)"""
    for code, kind, skill_code, ending in [
        (own, "skill_error", "E_1", "no words"),
        ("sys.exit('bad date')", "skill_error", None, "bad date"),
        ("1 / 0", "crashed", None, "ZeroDivisionError: division by zero"),
        ("sys.exit(3)", "crashed", None, "status 3."),
        ("os.abort()", "crashed", None, "SIGABRT."),
        ("print('done')", "invalid_output", None, "done"),
        ("print('[NaN]')", "invalid_output", None, "as JSON."),
        ("while True: print('x' * 9999)", "output_too_large", None, "stdout passed 4 MiB."),
        ("while True: os.write(2, bytes(9999))", "output_too_large", None, "stderr passed 4 MiB."),
        ("bytearray(1 << 60)", "out_of_memory", None, "MemoryError"),
    ]:
        error = runner.error(code)
        assert (error["kind"], error["code"]) == (kind, skill_code), error
        assert error["message"].endswith(ending)
    assert 'last):\n  File "run.py", line' in runner.error("1 / 0")["message"]
    assert runner.output(r"""print('["\\ud800"]')""") == ["\ud800"]
    assert ('"spawning"' in runner.stop()) == spawned


def test_exit_75_is_tried_three_times_in_new_workspaces(start):
    runner = start("import os\nprint('[event] try', os.getcwd())\nraise SystemExit(75)")
    _, (*events, last) = runner.request("/call", {}, {"X-Skill-Progress": "1"})
    assert len({event["data"]["message"] for event in events}) == 3
    assert last["error"]["kind"] == "transient"


def test_progress_arrives_while_the_call_runs_with_no_flush(start):
    runner = start("""import time\nprint('[event] step {"n": 1}')\ntime.sleep(60)""")
    assert runner.begin()[2] == {"n": 1}


def test_a_large_input_passes_whether_or_not_it_is_read(start):
    assert start("print(len(input()))").output("x" * (7 << 20)) == (7 << 20) + 2
    assert start("print(1)").output("x" * (7 << 20)) == 1


def test_a_shell_entrypoint_needs_no_executable_bit(start):
    runner = start({"run.sh": 'echo "[INFO] starting"; cat /dev/stdin'}, entrypoint="run.sh")
    assert runner.output({"a": "é"}) == {"a": "é"}


def test_an_entrypoint_may_be_a_program_of_the_image(start):
    assert start({}, entrypoint="cat").output({"a": 1}) == {"a": 1}


@needs_node
def test_node_tells_a_throw_from_its_own_error(start):
    source = "eval(JSON.parse(require('fs').readFileSync(0, 'utf8')))"
    runner = start({"run.js": source}, entrypoint="run.js")
    assert runner.output("console.log(JSON.stringify({a: 1}))") == {"a": 1}
    assert runner.error("throw new Error('x')")["kind"] == "crashed"
    assert runner.error("console.error('no'); process.exit(1)")["kind"] == "skill_error"


def test_a_script_gets_and_returns_files(start):
    source = """
        cat in/a.txt - ; echo "$1" >&2; ls
        printf '\\377' > out.bin; echo more >> changed; echo x > "$TMPDIR/scratch"
        ln -s /etc/passwd link; mkfifo pipe; mkdir locked; echo y > locked/y; chmod 0 locked
        ln -s in/a.txt latest; mkdir -p new/empty
        exit 75
    """
    runner = start({"go.sh": source}, shape="script", entrypoint=None, scripts=["go.sh"])
    files = {"in/a.txt": {"base64": "QQ=="}, "changed": "some\n"}
    assert runner.output({"script": "go.sh", "args": ["$x"], "stdin": "B\n", "files": files}) == {
        "exit_code": 75,
        "stdout": "AB\nchanged\nin\n",
        "stderr": "$x\n",
        "files": {
            "changed": "some\nmore\n",
            "latest": "A",
            "locked/y": "y\n",
            "out.bin": {"base64": "/w=="},
        },
        "empty_folders": ["new/empty"],
        "warnings": [
            "Special files and links to anything but its files are lost: 'link' and 1 more."
        ],
    }


def test_bad_script_calls_are_refused(start):
    source = "open('big', 'wb').write(bytes(5 << 20))"
    runner = start(source, shape="script", entrypoint=None, scripts=["run.py"])
    for fields in [
        {"script": "../run.py"},
        {"args": ["a\0"]},
        {"args": ["a" * 200_000]},
        {"files": {"../x": ""}},
        {"files": {"/x": ""}},
        {"files": {"a": "", "a/b": ""}},
        {"files": {"a": "", "./a": ""}},
        {"files": {"a": {"base64": "!"}}},
    ]:
        assert runner.error({"script": "run.py"} | fields)["kind"] == "invalid_input", fields
    assert runner.error({"script": "run.py"})["kind"] == "output_too_large"


@pytest.mark.parametrize(
    ("files", "file", "line", "cause"),
    [
        ({"run.py": "x = 1\ndef (:"}, "run.py", 2, "SyntaxError"),
        ({"run.py": "x = 1\nreturn"}, "run.py", 2, "outside function"),
        ({"run.py": "import json\nimport absent"}, "run.py", 2, "'absent'"),
        ({"run.py": "print()\nimport absent"}, "run.py", 2, "'absent'"),
        ({"run.py": "from json import lods"}, "run.py", 1, "'lods'"),
        ({"run.py": "from lib import a", "lib/a.py": "from . import b", "lib/b.py": "\n("},
         "lib/b.py", 2, "SyntaxError"),
        ({"run.sh": "true\nfi"}, "run.sh", 2, "fi"),
        ({"run": "#!/usr/bin/env absent"}, "run", None, "`image`"),
        pytest.param({"run.js": "1\nlet = = 2"}, "run.js", 2, "SyntaxError", marks=needs_node),
    ],
)  # fmt: skip
def test_a_broken_entrypoint_is_found_before_any_call(start, files, file, line, cause):
    runner = start(files, entrypoint=next(iter(files)))
    (problem,) = runner.check()["problems"]
    assert (problem["file"], problem["line"]) == (file, line)
    assert cause in problem["message"]
    assert runner.error()["kind"] == "crashed"


def test_imports_that_may_well_work_are_not_problems(start):
    source = """
        import os, sys
        try:
            import absent
        except ImportError:
            pass
        sys.path.insert(0, os.environ["SKILL_DIR"] + "/vendor")
        import vendored
    """
    assert start({"run.py": source, "vendor/vendored.py": "print(1)"}).output() == 1


def test_a_missing_program_points_to_image(start):
    (problem,) = start("print(1)", programs=["sh", "no-such-program"]).check()["problems"]
    assert "no-such-program" in problem["message"]
    assert "`image`" in json.dumps(problem)
