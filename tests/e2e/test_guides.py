"""The README's first commands and the guides that need no cluster work as written."""

import json
import os
import sys

import httpx
import pytest
import yaml
from mcp import Client, StdioServerParameters

from tests.harness.commands import ROOT, SKILLCTL, run
from tests.harness.guides import GIT_IDENTITY, Guide
from tests.harness.site import PLAIN_HTTP
from tests.harness.skills import write

PUBLIC_URL = "https://github.com/alirezarezvani/claude-skills"
PUBLIC_COMMIT = "7d493fed97e4d57553630e1a2432c1c02bf5b2b3"
PUBLIC_FOLDER = "engineering/data-quality-auditor/skills/data-quality-auditor"
STAND_IN = {
    "SKILL.md": """\
---
name: data-quality-auditor
description: Finds amounts in a CSV file that are far above the others.
---
Run `python3 scripts/outlier_detector.py --file data.csv`.
""",
    "scripts/outlier_detector.py": """\
import csv, statistics, sys

with open(sys.argv[sys.argv.index("--file") + 1]) as file:
    amounts = [float(row["amount"]) for row in csv.DictReader(file)]
high = [amount for amount in amounts if amount > 10 * statistics.median(amounts)]
print(f"Outliers: {len(high)} / {len(amounts)} rows ({len(high) / len(amounts):.2%})")
print("Sample outlier values:", *high)
""",
}


@pytest.fixture
def folder(tmp_path):
    """The reader's empty folder."""
    (tmp_path / "reader").mkdir()
    return tmp_path / "reader"


@pytest.fixture
def public_repository(tmp_path):
    """The placeholders that lead the guide's clone to a repository with the stand-in.

    To try the real skill, set PUBLIC_SKILLS to the URL in the guide, or to the path of a clone.
    """
    if real := os.environ.get("PUBLIC_SKILLS"):
        return {PUBLIC_URL: f"{real} claude-skills"}
    repository = tmp_path / "claude-skills"
    write(repository / PUBLIC_FOLDER, STAND_IN)
    script = "git init -q; git add -A; git commit -qm Add; git rev-parse HEAD"
    commit = run("bash", "-ec", script, cwd=repository, env=os.environ | GIT_IDENTITY)
    return {PUBLIC_URL: repository, PUBLIC_COMMIT: commit.strip()}


def assert_the_page_opens(guide, url):
    assert "<http://127.0.0.1:8080/ui>" in guide.text
    page = httpx.get(f"{url}/ui", follow_redirects=True, **PLAIN_HTTP)
    assert (page.status_code, page.headers["content-type"].split(";")[0]) == (200, "text/html")


def test_the_readme(adopt, tmp_path):
    # uv must use the tests' environment, and must not change it while other tests run.
    env = {"UV_PROJECT_ENVIRONMENT": sys.prefix, "UV_NO_SYNC": "1"}
    guide = adopt(Guide("README.md", tmp_path, env=env))
    url = guide.serve("uv run skillctl serve")
    assert_the_page_opens(guide, url)
    guide.run("curl")
    for line in guide.read("sh", "scripts/test").splitlines():  # One of these runs this test.
        assert os.access(ROOT / line.split()[0], os.X_OK)
    guide.finish()


def test_the_first_skill(adopt, folder, tmp_path):
    guide = adopt(Guide("docs/guides/first-skill.md", tmp_path, cwd=folder))
    skill = folder / "my-skills/greet"
    guide.read("sh", "uv tool install .")  # The tests' own skillctl stands in.
    guide.run("skillctl init")
    assert guide.read("markdown", "## Input") in (skill / "skill.md").read_text("utf-8")
    guide.run("skillctl run")
    guide.run("skillctl test")

    url = guide.serve("skillctl serve")
    guide.run("curl")
    guide.run("curl")
    guide.edit(skill / "run.py", "Welcome back")
    guide.server_prints("takes all calls")
    guide.edit(skill / "run.py", '"text"')
    guide.server_prints("CheckFailed")
    guide.run("curl")
    assert_the_page_opens(guide, url)
    guide.finish()


async def test_an_agent_with_a_public_skill(adopt, folder, public_repository, tmp_path):
    placeholders = public_repository | {"/path/to": folder}
    guide = adopt(Guide("docs/guides/agent.md", tmp_path, cwd=folder, placeholders=placeholders))
    guide.run("git clone")
    guide.run("SKILL.md")
    guide.run("skillctl lint")
    guide.run("orders.csv")
    guide.run("shell.yaml")
    guide.serve("skillctl serve")
    guide.run("skillctl call")
    guide.run("skillctl workspace cp")
    guide.close()

    [server] = json.loads(guide.read("json", "mcpServers"))["mcpServers"].values()
    env = os.environ | {"PATH": f"{SKILLCTL.parent}{os.pathsep}{os.environ['PATH']}"}
    async with Client(StdioServerParameters(**server, env=env)) as client:
        workspace = None
        for step in yaml.safe_load(guide.read("yaml", "read_skill")):
            [(tool, arguments)] = step.items()
            if "workspace" in arguments:
                arguments["workspace"] = workspace
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            if tool == "copy_from_shared":
                workspace = json.loads(result.content[0].text)["workspace"]
    guide.run("shared/outliers.txt")
    guide.finish()
