import json

import pytest
from typer.testing import CliRunner

from skill_operator.cli.main import app

ONE = "version: 1\ninputs: {n: number}"
NARROW = "version: 1.1\ninputs: {n: integer}"


@pytest.mark.parametrize(
    ("old", "new", "statuses", "code"),
    [
        ({".": ONE}, {".": ONE}, ["compatible"], 0),
        ({".": ONE}, {".": NARROW}, ["breaking"], 1),
        ({".": ONE}, {".": NARROW.replace("1.1", "2")}, ["breaking"], 0),
        ({".": ONE + "\nname: a"}, {".": ONE + "\nname: b"}, ["breaking"], 1),
        ({"a": ONE, "b": ONE}, {"a": ONE, "c": ONE}, ["compatible", "removed", "added"], 1),
        ({"a": ONE}, {"moved/a": ONE}, ["compatible"], 0),
        ({"a": ONE}, {"a": "inputs: {n: nmbr}"}, ["invalid"], 1),
        ({"a": "inputs: {n: nmbr}"}, {"a": ONE}, ["repaired"], 0),
    ],
)
def test_verdicts(tmp_path, old, new, statuses, code):
    for side, skills in (("old", old), ("new", new)):
        for name, text in skills.items():
            (folder := tmp_path / side / name).mkdir(parents=True)
            (folder / "skill.yaml").write_text(f"description: Does things.\n{text}")
            (folder / "run.py").touch()
    command = ["diff", str(tmp_path / "old"), str(tmp_path / "new")]
    changes = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert [change["status"] for change in changes] == statuses
    text = CliRunner().invoke(app, command)
    assert text.exit_code == code
    assert all(line in text.stdout for c in changes for line in c["breaking"] + c["errors"])
