"""The chart of `skillctl init --gitops` gives what `serve` reads, or lint says why not."""

import base64
import json
import subprocess

import yaml

from skill_operator.cli.scaffold.repository import chart_files
from skill_operator.contract.bundle import assemble
from skill_operator.loader.folder import discover
from tests.harness.cluster import SKILL_LABEL
from tests.harness.commands import ROOT, SKILLCTL, helm, skillctl
from tests.harness.skills import echo, write


def rendered(folder):
    skills = {}
    for body in filter(None, yaml.safe_load_all(helm("template", folder))):
        entries = {key: text.encode() for key, text in body.get("data", {}).items()}
        entries |= {key: base64.b64decode(data) for key, data in body.get("binaryData", {}).items()}
        paths = json.loads(body["metadata"]["annotations"]["skill-operator.dev/paths"])
        skills[body["metadata"]["labels"][SKILL_LABEL]] = assemble(entries, paths)
    return skills


def read(folder):
    return {skill.load().name: skill.read() for skill in discover(folder)}


def test_the_examples_are_such_a_repository():
    assert {path: (ROOT / "skills" / path).read_bytes() for path in chart_files()} == chart_files()
    assert rendered(ROOT / "skills") == read(ROOT / "skills")


def test_any_file_arrives_byte_for_byte_and_secrets_stay_out(tmp_path):
    skillctl("init", "--gitops", tmp_path)
    odd = {
        "a b/中文.md": "{{ .Values }}\r\n\t\x1b",
        "x.bin": bytes(range(256)),
        "y": "\x85\u2028",
        "empty": "",
    }
    write(tmp_path / "team/echo", echo() | odd | {".env": "KEY=1"})
    assert rendered(tmp_path) == read(tmp_path)
    assert ".env" not in rendered(tmp_path)["echo"]


def test_lint_tells_of_a_name_that_would_differ(tmp_path):
    skillctl("init", "--gitops", tmp_path)
    write(tmp_path / "folder", echo(name="other"))
    done = subprocess.run([SKILLCTL, "lint", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    assert "named folder, like its folder, but here other" in done.stdout
