"""The example values and the promotion in docs/platform/gitops.md work as they are written."""

import os
import re
import subprocess

import pytest
import yaml

from skill_operator.api import names
from skill_operator.cli.scaffold.repository import chart_files
from tests.harness.commands import ROOT, SKILLCTL, run, skillctl
from tests.harness.skills import write
from tests.unit.cli.scaffold.helm import helm_template

DOCS = (ROOT / "docs/platform/gitops.md").read_text("utf-8")
[VALUES] = re.findall(r"(?s)```yaml\n(# values-prod.yaml.*?)```", DOCS)
[PROMOTION] = re.findall(r"(?s)```sh\n(set -e.*?)```", DOCS)


def repository(inputs="{n: integer}", more=""):
    manifest = f"description: Adds up orders.\ninputs: {inputs}\n{more}"
    skill = {"sales/order-totals-v1/skill.yaml": manifest, "sales/order-totals-v1/run.py": ""}
    return chart_files() | skill | {"values-prod.yaml": VALUES}


def test_the_examples_scope_is_the_namespace_that_it_deploys_to(tmp_path):
    write(tmp_path, repository())
    skillctl("lint", "--strict", tmp_path, "--values", tmp_path / "values-prod.yaml")
    rendered = helm_template(tmp_path, "-f", tmp_path / "values-prod.yaml").stdout
    metadata = yaml.safe_load(rendered)["metadata"]
    settings = yaml.safe_load(metadata["annotations"][names.SETTINGS_ANNOTATION])
    assert settings["scope"] == metadata["namespace"]


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"more": "secrets: [{name: db}]"}, None),
        ({"more": "secrets: [{name: other}]"}, "secrets: other"),
        ({"inputs": "{n: string}"}, "order-totals-v1"),
    ],
)
def test_promotion_moves_the_branch_unless_a_check_fails(tmp_path, change, refusal):
    origin, clone, operator = tmp_path / "origin", tmp_path / "clone", tmp_path / "operator.yaml"
    operator.write_text("policies: {db: {namespaces: [sales-prod], secrets: [db]}}")
    run("git", "init", "-q", "--bare", origin)

    def commit(files, branch):
        write(tmp_path / "edited", files)
        git = "git", f"--git-dir={origin}", f"--work-tree={tmp_path}/edited"
        git += "-c", "user.name=test", "-c", "user.email=test@example.com"
        run(*git, "add", "-A")
        run(*git, "commit", "-m", "Change")
        run(*git, "update-ref", f"refs/heads/{branch}", "HEAD")
        return run(*git, "rev-parse", "HEAD").strip()

    live, staged = commit(repository(), "production"), commit(repository(**change), "main")
    run("git", "clone", "-q", origin, clone)
    env = {"commit": staged, "OPERATOR_VALUES": str(operator), "TMPDIR": str(tmp_path)}
    env["PATH"] = f"{SKILLCTL.parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", PROMOTION], cwd=clone, env=os.environ | env, capture_output=True, text=True
    )
    promoted = run("git", "-C", origin, "rev-parse", "production").strip()
    assert promoted == (live if refusal else staged), result
    assert (refusal or "") in result.stdout
