"""The chart of `skillctl init --gitops` gives what `serve` reads, or lint says why not."""

import base64
import json
import random
import subprocess

import pytest
import yaml

from skill_operator.cli.scaffold.repository import chart_files
from skill_operator.contract.bundle import assemble
from skill_operator.loader.folder import discover
from skill_operator.local.values.files import ValuesFiles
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


def settings_from_helm(root, given):
    output = helm("template", root, *(word for file in given for word in ("--values", file)))
    objects = [body["metadata"] for body in yaml.safe_load_all(output) if body]
    return {
        each["labels"][SKILL_LABEL]: each["annotations"]["skill-operator.dev/settings"]
        for each in objects
    }


def assert_same_settings(root, given=()):
    """Compares text, since Python takes false for 0."""
    values, from_helm = ValuesFiles(given), settings_from_helm(root, given)
    local = {skill.name: values.overrides(skill).settings for skill in discover(root)}
    assert values.faults == []
    assert {name: json.dumps(settings, sort_keys=True) for name, settings in local.items()} == {
        name: json.dumps(json.loads(text), sort_keys=True) for name, text in from_helm.items()
    }


def any_settings(chance, depth=2):
    leaves = [None, None, False, True, 0, 1, "", "x", [], [1], [{"a": 2}, 3], {}]
    return {
        key: any_settings(chance, depth - 1)
        if depth and chance.random() < 0.6
        else chance.choice(leaves)
        for key in "ab"
        if chance.random() < 0.7
    }


@pytest.mark.parametrize("seed", range(9))
def test_values_merge_locally_as_in_helm(tmp_path, seed):
    chance, folders = random.Random(seed), [f"team/s{number}" for number in range(25)]
    write(tmp_path, chart_files() | {f"{folder}/SKILL.md": "" for folder in folders})
    files = [tmp_path / name for name in ("values.yaml", "a.yaml", "b.yaml")[: 1 + seed % 3]]
    for file in files:
        skills = {folder: any_settings(chance) for folder in chance.sample(folders, 20)}
        skills[chance.choice(folders)] = None
        file.write_text(yaml.safe_dump({"defaults": any_settings(chance), "skills": skills}))
    assert_same_settings(tmp_path, files[1:])


def test_scalars_and_anchors_are_read_as_in_helm(tmp_path):
    words = "y N on No 'n' 1e3 1.5e3 1:30 0o17 017 09 0x1f 1_000 1.0 1.10 .5 +1 2024-01-01 = 5m"
    values = (
        f"common: &common {{a: [{', '.join(words.split())}], b: 1}}\n"
        "skills:\n  one: {<<: *common, b: 10000000, c: NULL}\n"
    )
    write(tmp_path, chart_files() | {"one/SKILL.md": "", "values.yaml": values})
    assert_same_settings(tmp_path)


@pytest.mark.parametrize(
    ("folder", "values", "told"),
    [
        ("sales/two", "skills: {one: {}}", "matches no skill"),
        ("sales/one/inner", "skills: {sales/one/inner: {}}", "matches no skill"),
        (".github/two", "skills: {.github/two: {}}", "matches no skill"),
        ("two", "namespaces: {two: prod}", "matches no team"),
        ("two", "default: {scope: public}", "has no effect here"),
        ("two", "two: {scope: public}", "has no effect here"),
        ("two", "skills: {two: {enabled:false}}", "Put a space after the colon"),
        ("two", "defaults: {shell:true}", "Put a space after the colon"),
        ("two", "defaults: {permissions: {secrets: [{name:a}]}}", "Put a space after the colon"),
        ("two", "skills: {tow: null}", "matches no skill"),
        ("sales/old/one", "", "sales/old/one and sales/one would be one skill"),
        ("shop/one", "namespaces: {shop: sales}", "sales/one and shop/one would be one skill"),
    ],
)
def test_the_chart_and_skillctl_refuse_the_same_repositories(tmp_path, folder, values, told):
    files = {"sales/one/SKILL.md": "", f"{folder}/SKILL.md": "", "values.yaml": values}
    write(tmp_path, chart_files() | files)
    with pytest.raises(AssertionError, match=told):
        # Helm 4 hides the nulls of a chart's own values, unless the file is also named.
        helm("template", tmp_path, "--values", tmp_path / "values.yaml")
    [(_, message)] = ValuesFiles().overrides(discover(tmp_path / "sales/one")[0]).errors
    assert told in message


def test_skill_json_makes_a_skill_only_where_it_hides_none(tmp_path):
    contract = json.dumps({"inputs": [], "outputs": []})
    files = {"one/skill.json": contract, "team/skill.json": contract, "team/two/SKILL.md": ""}
    write(tmp_path, chart_files() | files | {"other/skill.json": "{}"})
    assert set(rendered(tmp_path)) == {skill.name for skill in discover(tmp_path)} == {"one", "two"}
