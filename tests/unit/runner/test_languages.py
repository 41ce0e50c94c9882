"""The runner, the loader and the linter agree on a file's language, since they share one table."""

import pytest

from skill_operator.contract import layout
from skill_operator.loader.dependencies.programs import Program
from skill_operator.runner import languages
from skill_operator.runner.launch import interpreter


def test_the_suffixes_that_count_as_scripts_never_change():
    """They enter the digest of every script skill's revision."""
    released = ["bash", "cjs", "js", "mjs", "pl", "ps1", "py", "rb", "sh", "ts"]
    files = {f"a{suffix}": b"" for suffix in languages.BY_SUFFIX}
    assert layout.scripts(files) == [f"a.{suffix}" for suffix in released]


@pytest.mark.parametrize(
    ("name", "program"),
    [("a.sh", "bash"), ("a.rb", "ruby"), ("a.mts", "node"), ("a.php", "php"), ("a.zsh", "zsh")],
)
def test_the_linter_names_the_interpreter_that_the_runner_starts(tmp_path, name, program):
    (tmp_path / name).touch()
    (tmp_path / program).touch(mode=0o755)
    assert interpreter.choose(tmp_path, name, str(tmp_path))[0] == str(tmp_path / program)
    assert Program(name, "", True).interpreter == program
