"""An author runs a skill, and its examples, with no server."""

import json
import subprocess

import pytest

from tests.harness.commands import ROOT, SKILLCTL
from tests.harness.serve import ServeSite
from tests.harness.skills import edited, sample, typed, write

INPUTS = ROOT / "tests/inputs"


def attempt(*words):
    command = [SKILLCTL, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


def test_every_example_skill_passes_its_examples():
    done = attempt("test", ROOT / "skills", INPUTS, "--json")
    results = json.loads(done.stdout)
    assert (done.returncode, [result["failures"] for result in results if not result["ok"]]) == (
        0,
        [],
    )
    assert sum(result["passed"] for result in results) >= 10


def test_a_failing_example_is_named_by_its_line(tmp_path):
    files, place = edited(
        sample("contract-en"), "skill.md", '{"text": "tea or more tea"', '{"text": " "'
    )
    write(tmp_path, files)
    done = attempt("test", tmp_path)
    assert done.returncode == 1
    assert f"{tmp_path}/{place}: the example must succeed" in done.stdout


def test_flags_are_typed_by_the_contract(tmp_path):
    inputs = {
        "zip_code": "string",
        "count": "integer",
        "exact": "boolean",
        "tags": {"type": "array", "items": "integer"},
        "json": "string",
    }
    write(tmp_path, typed('return {"got": request}', inputs, {"got": "object"}))
    words = "--zip-code 007 --count 7 --exact --tags 1 --tags 2 -- --json x"
    done = attempt("run", tmp_path, *words.split())
    got = {"zip_code": "007", "count": 7, "exact": True, "tags": [1, 2], "json": "x"}
    assert json.loads(done.stdout) == {"got": got}
    assert "--zip-code" in attempt("run", tmp_path, "--help").stdout


@pytest.mark.parametrize(
    ("words", "code", "told"),
    [
        ("--user-id u --grams seven", 2, "grams"),
        ("--user-id u --gram 7", 2, "unrecognized arguments: --gram"),
        ("--user-id u --grams 30001", 1, "拆成多个包裹"),
    ],
)
def test_errors_name_their_cause(words, code, told):
    done = attempt("run", INPUTS / "contract-zh", *words.split())
    assert (done.returncode, done.stdout) == (code, "")
    assert told in done.stderr


def test_a_script_takes_its_own_arguments():
    done = attempt("run", INPUTS / "script", "scripts/convert.py", "3", "--unit", "ft")
    assert json.loads(done.stdout)["stdout"] == "0.9144 m\n"


def test_a_workdir_is_a_volume_and_deleting_there_needs_confirmation(tmp_path):
    (tmp_path / "old.csv").touch()
    words = (
        "run",
        INPUTS / "manifest",
        "--workdir",
        tmp_path,
        "--directory",
        ".",
        "--keep-days",
        "0",
    )

    assert "--confirm" in attempt(*words).stderr
    assert (tmp_path / "old.csv").exists()

    done = attempt(*words, "--confirm")
    assert json.loads(done.stdout)["deleted"] == ["old.csv"]
    assert 'scan_completed {"eligible": 1}' in done.stderr


def test_a_volume_that_a_skill_names_opens_nothing_on_this_machine(tmp_path):
    (tmp_path / "private").write_text("mine")
    permissions = {"volumes": [{"claim": "data", "path": str(tmp_path)}]}
    body = f'return {{"text": open("{tmp_path}/private").read()}}'
    write(tmp_path / "skill", typed(body, {}, {"text": "string"}, permissions=permissions))
    done = attempt("run", tmp_path / "skill")
    assert "PermissionError" in done.stderr
    assert "Pass --workdir" in done.stderr


def test_each_served_skill_gets_only_the_variables_that_it_declares(adopt, tmp_path):
    (tmp_path / "env").write_text("KEY=sk-0123456789\nDEBUG=1\n")
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "log", "--env-file", tmp_path / "env"))
    code = 'return {"seen": [name for name in ("KEY", "DEBUG") if name in os.environ]}'
    for name, secrets, seen in (
        ("none", [], []),
        ("files", [{"name": "a", "path": "/certs"}], []),
        ("one", [{"name": "a", "env": {"KEY": "key"}}], ["KEY"]),
        ("all", [{"name": "a"}], ["KEY", "DEBUG"]),
    ):
        site.deploy(name, typed(code, secrets=secrets))
        assert site.output(name, {}) == {"seen": seen}
    assert "one: warning: " in (said := (tmp_path / "log").read_text())
    assert "It mentions DEBUG, but" in said


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import socket; socket.socket()", "`network: true`"),
        ('open("rates.json")', "$SKILL_DIR"),
        ('open(os.environ["SKILL_DIR"] + "/cache", "w")', "write only in its workspace"),
    ],
)
def test_a_crash_that_the_sandbox_caused_says_so(tmp_path, code, advice):
    write(tmp_path, typed(code))
    assert advice in attempt("run", tmp_path).stderr


def test_an_env_file_stands_in_for_secrets(tmp_path):
    write(tmp_path / "skill", typed('return {"key": os.environ["KEY"]}', {}, {"key": "string"}))
    (tmp_path / "env").write_bytes(b'\xef\xbb\xbf# mine\r\nexport KEY="a $b"\r\n')
    done = attempt("run", tmp_path / "skill", "--env-file", tmp_path / "env")
    assert json.loads(done.stdout) == {"key": "a $b"}

    (tmp_path / "env").write_text("KEY=1\n\nhunter2\n")
    done = attempt("run", tmp_path / "skill", "--env-file", tmp_path / "env")
    assert (done.returncode, done.stderr) == (2, f"error: {tmp_path}/env:3: expected NAME=value\n")
