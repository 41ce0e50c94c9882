"""The programs that a skill finds, in the default image, the Node image and under `serve`."""

import os
import shutil

import pytest

from tests.harness.cluster import ClusterSite
from tests.harness.commands import testbed

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["curl", "esbuild", "git", "jq", "npm"])) and "CI" not in os.environ,
    reason="needs curl, esbuild, git, jq and npm on PATH",
)

DOCUMENT = {"SKILL.md": "---\ndescription: A skill made by a test.\n---\nRun its scripts.\n"}
TYPESCRIPT = {
    "scripts/main.ts": """#!/usr/bin/env bun
import { Unit, Span } from "./_units.js";
const span: Span = await Promise.resolve({ count: +process.argv[2], unit: Unit.Hour });
if (import.meta.main) console.log(span.count * span.unit);
""",
    "scripts/_units.ts": """
export enum Unit { Minute = 60, Hour = 3600 }
export interface Span { count: number; unit: Unit }
""",
}
STEPS = """set -e
pip install -q --upgrade pip && npm install --silent
git init -q . && python "$CLAUDE_SKILL_DIR/scripts/hours.py" >a.json
git add a.json && git commit -qm first
npx -y bun "$SKILL_DIR/scripts/main.ts" "$(curl -s "file://$PWD/a.json" | jq .hours)"
rm -rf .git
"""


def test_typescript_runs_as_written(site):
    if isinstance(site, ClusterSite):
        testbed("load", "localhost/node:testbed")
    site.deploy("seconds", DOCUMENT | TYPESCRIPT)

    reply = site.output("seconds", {"script": "scripts/main.ts", "args": ["2"]})

    assert (reply["stdout"], reply["stderr"]) == ("7200\n", "")


def test_one_skill_uses_python_node_and_the_common_programs(site):
    scripts = {
        "scripts/steps.sh": STEPS,
        "scripts/hours.py": """print('{"hours": 3}')""",
        "scripts/hidden.py": "import sys\n__import__(sys.argv[1])",
    }
    site.deploy("mixed", DOCUMENT | TYPESCRIPT | scripts)

    reply = site.output("mixed", {"script": "scripts/steps.sh"})
    assert (reply["stdout"], reply["stderr"]) == ("10800\n", "")
    platforms_own = site.output("mixed", {"script": "scripts/hidden.py", "args": ["pydantic"]})
    assert "No module named 'pydantic'" in platforms_own["stderr"]
