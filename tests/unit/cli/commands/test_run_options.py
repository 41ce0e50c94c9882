"""Which of `run`'s words are its own options, and which are the skill's."""

import pytest
import typer

from skill_operator.cli.commands.run.shared_names import SharedOptions
from skill_operator.cli.main import app

TYPED = {"properties": {"text": {}}}
OWNS_FILE = {"properties": {"file": {}}}
SCRIPT = {"properties": {"script": {"enum": ["x.py"]}}}


@pytest.mark.parametrize(
    ("line", "schema", "files", "skills_words"),
    [
        ("skill --file a --text b --file=c", TYPED, "a c", "--text b"),
        ("skill --file a", OWNS_FILE, "", "--file a"),
        ("-i {} --file a skill --json --file b", OWNS_FILE, "a", "--file b"),
        ("skill -- --file a", TYPED, "", "--file a"),
        ("skill --file a x.py --file b", SCRIPT, "a", "x.py --file b"),
        ("skill x.py --file a -- --file b -- c", SCRIPT, "a", "x.py --file b -- c"),
        ("skill --script x.py --file a", SCRIPT, "a", "--script x.py"),
    ],
)
def test_who_gets_the_option(line, schema, files, skills_words):
    context = typer.main.get_command(app).commands["run"].make_context("run", line.split())
    before_skill = SharedOptions(files=tuple(context.params["files"] or ()))
    options, words = before_skill.take_from(context.args, schema)
    assert (context.params["skill"], list(options.files)) == ("skill", files.split())
    assert words == skills_words.split()
