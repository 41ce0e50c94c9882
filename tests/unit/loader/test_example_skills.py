import hashlib
import json
import subprocess
import sys
import tempfile

import pytest

from skill_operator.contract.schema.checker import Checker
from skill_operator.loader.folder import discover
from tests.unit.loader.samples import ROOT

SKILLS = {skill.name: skill for skill in discover(ROOT / "skills")}


def run(name, program, stdin, *args):
    interpreter = "sh" if program.endswith(".sh") else sys.executable
    command = [interpreter, SKILLS[name].path / program, *args]
    with tempfile.TemporaryDirectory() as cwd:  # Some skills write files.
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", cwd=cwd)


def call(name, request):
    skill = SKILLS[name].load().definition
    checker = Checker(skill.contract)
    done = run(name, skill.settings.entrypoint, json.dumps(checker.input(request)))
    result = json.loads(done.stdout.splitlines()[-1])
    assert done.returncode == ("error" in result), done.stderr
    if done.returncode == 0:
        checker.output(result)
    return result


@pytest.mark.parametrize("name", SKILLS)
def test_it_loads_cleanly_and_its_examples_hold(name):
    loaded = SKILLS[name].load()
    assert (loaded.name, loaded.diagnostics) == (name, [])
    for example in loaded.definition.contract.examples:
        if not example.mocks:  # Those need a runner, and tests/e2e gives them one.
            assert call(name, example.input).get("error") == example.error


@pytest.mark.parametrize(
    ("name", "sent", "expected"),
    [
        (
            "text-stats-v1",
            {"text": "Push the file. The tool works."},
            {"characters": 30, "words": 6, "sentences": 2, "reading_seconds": 2},
        ),
        (
            "loan-payment-v1",
            {"principal": 1000000, "annual_rate": 3.6, "months": 360},
            {"first_payment": 4546.45},
        ),
        (
            "loan-payment-v1",
            {"principal": 120000, "annual_rate": 3.6, "months": 12, "method": "linear"},
            {"first_payment": 10360, "last_payment": 10030, "total_interest": 2340},
        ),
        ("find-primes-v1", {"end": 2000000, "limit": 3}, {"count": 148933, "primes": [2, 3, 5]}),
        ("checksum-v1", {"base64": "/+8="}, {"checksum": hashlib.sha256(b"\xff\xef").hexdigest()}),
    ],
)
def test_known_answers(name, sent, expected):
    assert expected.items() <= call(name, sent).items()


def test_the_csv_scripts():
    table = "id,price\r\n007,1\r\nx,3\r\n"
    summary = json.loads(run("csv-toolkit", "scripts/summarise.py", table).stdout)
    assert summary["columns"]["price"]["mean"] == 2
    assert json.loads(run("csv-toolkit", "scripts/to_json.py", table).stdout)[0]["id"] == "007"
    excel = json.loads(
        run("csv-toolkit", "scripts/summarise.py", 'id;"a,b"\r\n1;12,5\r\n;\r\n \r\n').stdout
    )
    assert (excel["rows"], excel["columns"]["a,b"]["mean"]) == (1, 12.5)
    assert "--delimiter" in run("csv-toolkit", "scripts/to_json.py", "id;a,b\n1;2,5\n").stderr
    assert "row 4" in run("csv-toolkit", "scripts/to_json.py", table + "1\n").stderr
