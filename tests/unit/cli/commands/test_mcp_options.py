"""`skillctl mcp` refuses the options that would have no effect on a cluster's skills."""

import pytest
from typer.testing import CliRunner

from skill_operator.cli.main import app


@pytest.mark.parametrize(
    "words",
    [
        ["--workdir", "."],
        ["--env-file", "file"],
        ["--connect-to", "api.example:443:127.0.0.1:8443"],
        ["--models", "file"],
        ["--values", "file"],
        ["--shell"],
        ["--max-tools", "0"],
    ],
    ids=lambda words: words[0],
)
def test_an_option_for_a_folder_is_refused_without_one(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    result = CliRunner().invoke(app, ["mcp", *words])
    assert result.exit_code == 2
    assert words[0] in result.output and "need a folder" in result.output
