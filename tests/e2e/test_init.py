"""What `skillctl init` writes is served as it is."""

import json
import shutil
import subprocess

import pytest

from skill_operator.loader.folder import discover
from tests.harness.commands import SKILLCTL, skillctl
from tests.harness.site import refusal

SCRIPT = """\
import argparse, pathlib, sys
from marks import MARK

parser = argparse.ArgumentParser(description="Joins a file and stdin.")
parser.add_argument("path")
parser.add_argument("--prefix", default="")
group = parser.add_mutually_exclusive_group()
group.add_argument("--out")
group.add_argument("--status", type=int, default=0)
args = parser.parse_args()
text = args.prefix + pathlib.Path(args.path).read_text() + sys.stdin.read() + MARK
if args.out:
    pathlib.Path(args.out).write_text(text)
print(text)
sys.exit(args.status)
"""


@pytest.mark.parametrize("language", ["python", "shell", "node"])
def test_a_new_skill_works(serve, tmp_path, language):
    if language == "node" and not shutil.which("node"):
        pytest.skip("needs node")
    made = json.loads(skillctl("init", "greet", "-l", language, "--json", cwd=tmp_path))
    [skill] = discover(tmp_path / made["path"])
    assert skill.load().diagnostics == []
    assert len(skill.load().definition.contract.examples) == 3

    skill.path.rename(serve.folder / "greet")
    serve.wait_ready("greet")
    name = '世界 \\ $(id), "greeting": "%s"\n'
    assert serve.output("greet", {"name": name}) == {"message": f"Hello, {name}!"}
    assert serve.call("greet", {"name": ""}).json()["error"] == "E_SKILL_001"


def test_a_script_becomes_a_typed_tool(serve, tmp_path):
    (tmp_path / "join.py").write_text(SCRIPT)
    (tmp_path / "marks.py").write_text("MARK = '!'")
    skillctl("init", "join", "--from-script", "join.py", cwd=tmp_path)
    assert (tmp_path / "join/join.py").read_text() == SCRIPT
    (tmp_path / "join").rename(serve.folder / "join")
    serve.wait_ready("join")

    sent = {"path": "-a", "files": {"-a": "a"}, "stdin": "b", "prefix": "--help"}
    assert serve.output("join", sent | {"out": "o"}) == {
        "exit_code": 0,
        "stdout": "--helpab!\n",
        "stderr": "",
        "files": {"o": "--helpab!"},
    }
    assert serve.output("join", sent | {"status": 1})["exit_code"] == 1
    both = serve.call("join", sent | {"status": 1, "out": "o"})
    assert refusal(both) == (400, "invalid_input")
    assert "not allowed with" in both.json()["message"]
    assert refusal(serve.call("join", {})) == (400, "invalid_input")
    assert refusal(serve.call("join", {"path": "absent"})) == (502, "crashed")


@pytest.mark.parametrize(
    ("name", "status", "cause"), [("mine", 1, "already exists"), ("My Skill", 2, "my-skill")]
)
def test_a_refusal_writes_nothing(tmp_path, name, status, cause):
    kept = tmp_path / "mine/run.py"
    kept.parent.mkdir()
    kept.write_text("mine")
    done = subprocess.run([SKILLCTL, "init", name], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == status
    assert cause in done.stderr
    assert (set(tmp_path.rglob("*")), kept.read_text()) == ({kept, kept.parent}, "mine")
