"""`skillctl init --gitops` writes a CI job where GitHub finds it, and its steps work."""

import os
import subprocess

import yaml
from typer.testing import CliRunner

from skill_operator.cli.main import app
from tests.harness.commands import SKILLCTL, run
from tests.harness.skills import echo, write


def init(folder):
    result = CliRunner().invoke(app, ["init", "--gitops", str(folder)])
    assert result.exit_code == 0, result.output
    return result


def test_a_job_that_exists_is_kept(tmp_path):
    init(tmp_path / "new")
    assert "skillctl test" in (tmp_path / "new/.github/workflows/skills.yaml").read_text()
    write(tmp_path / "old", {".github/workflows/skills.yaml": "mine"})
    assert "no CI job was written" in init(tmp_path / "old").stderr
    assert (tmp_path / "old/.github/workflows/skills.yaml").read_text() == "mine"


def test_the_steps_check_skills_in_a_subfolder(tmp_path):
    top, folder = tmp_path / "repository", tmp_path / "repository/our apps/ai"
    git = "git", "-C", top, "-c", "user.name=t", "-c", "user.email=t@example.org"
    run("git", "init", top)
    init(folder)
    for files in (
        echo(),
        echo() | {"skill.yaml": echo()["skill.yaml"].replace("seconds\n", "s\n")},
    ):
        write(folder / "echo", files | {"run.py": 'print(\'{"id": "a", "edition": 1}\')'})
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "-m", "Edit")
    workflow = yaml.safe_load((top / ".github/workflows/skills-our-apps-ai.yaml").read_text())
    path = f"{SKILLCTL.parent}:{os.environ['PATH']}"
    env = os.environ | workflow["env"] | {"RUNNER_TEMP": str(tmp_path), "PATH": path}

    lint, test, diff = (
        subprocess.run(["bash", "-ec", step["run"]], cwd=top, env=env, capture_output=True)
        for step in workflow["jobs"]["check"]["steps"][2:]
    )

    assert (lint.returncode, test.returncode, diff.returncode) == (0, 0, 1)
    assert b"echo 1.0.0: breaking" in diff.stdout
