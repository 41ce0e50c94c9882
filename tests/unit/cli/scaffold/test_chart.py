"""What real Helm makes of a skills repository, and that skillctl agrees. No cluster is needed."""

import json
import random

import pytest
import yaml
from typer.testing import CliRunner

from skill_operator.api import names
from skill_operator.cli.lint.size import excess
from skill_operator.cli.main import app
from skill_operator.cli.scaffold.repository import chart_files
from skill_operator.contract.bundle import assemble
from skill_operator.contract.text import TextError
from skill_operator.local.values.files import ValuesFiles
from skill_operator.local.values.helmignore import loaded_files, read_helmignore
from skill_operator.runner.bundle.archive import BundleError
from tests.harness.commands import ROOT
from tests.harness.skills import write
from tests.unit.cli.scaffold.helm import helm_template

GUIDE = "---\ndescription: Does things.\n---\nDo them.\n"
REFERENCE = "oci://registry.example.com/design:1"
LINE = f'{{source: {{oci: "{REFERENCE}"}}}}'


def by_name(text):
    bodies = filter(None, yaml.load_all(text, yaml.CSafeLoader))
    return {body["metadata"]["labels"][names.SKILL_LABEL]: body for body in bodies}


def rendered(root, *options):
    done = helm_template(root, *options)
    assert done.returncode == 0, done.stderr
    return by_name(done.stdout)


def annotation(body, name):
    return body["metadata"].get("annotations", {}).get(name)


def test_the_examples_have_the_current_chart():
    assert {path: (ROOT / "skills" / path).read_bytes() for path in chart_files()} == chart_files()


@pytest.mark.parametrize("folder", [{}, {"sales/design/SKILL.md": GUIDE}])
def test_a_line_deploys_a_skill_and_wins_over_its_folder(tmp_path, folder):
    values = (
        "namespaces: {sales: sales-prod}\n"
        "defaults: {scope: public, source: {files: {}}}\n"
        f'skills: {{sales/design: {{source: {{oci: "{REFERENCE}"}}, timeoutSeconds: 9}}}}'
    )
    write(tmp_path, chart_files() | folder | {"values.yaml": values})
    printed = CliRunner().invoke(app, ["render", str(tmp_path), "-n", "sales-prod"])
    assert printed.exit_code == 0, printed.stderr
    for [body] in (rendered(tmp_path).values(), by_name(printed.stdout).values()):
        assert set(body) == {"apiVersion", "kind", "metadata"}
        assert body["metadata"]["name"] == "skill-design"
        assert body["metadata"]["namespace"] == "sales-prod"
        assert json.loads(annotation(body, names.SETTINGS_ANNOTATION)) == {
            "scope": "public",
            "source": {"oci": REFERENCE},
            "timeoutSeconds": 9,
        }


def test_a_null_takes_a_line_back(tmp_path):
    files = {"values.yaml": f"skills: {{a: {LINE}, b: {LINE}}}", "prod.yaml": "skills: {a: null}"}
    write(tmp_path, chart_files() | files)
    prod = tmp_path / "prod.yaml"
    assert list(rendered(tmp_path, "--values", prod)) == ["b"]
    assert [each.name for each in ValuesFiles([prod]).registry_skills(tmp_path)] == ["b"]


@pytest.mark.parametrize(
    ("values", "told"),
    [
        (f"defaults: {LINE}", "source.oci would make every skill the same one"),
        (f"skills: {{sales/Design: {LINE}}}", "cannot name a skill"),
        (f"skills: {{../design: {LINE}}}", "cannot name a skill"),
        (f"skills: {{sales/design/: {LINE}}}", "cannot name a skill"),
        (f"skills: {{sales/a/one: {LINE}}}", "sales/a/one and sales/one would be one skill"),
        (f"skills: {{design: {{source: '{REFERENCE}'}}}}", "or give it source.oci"),
        ("commit: 1e5", "commit must be text"),
        ("commit: 1234567", "commit must be text"),
    ],
)
def test_the_chart_and_skillctl_refuse_the_same_values(tmp_path, values, told):
    write(tmp_path, chart_files() | {"sales/one/SKILL.md": GUIDE, "values.yaml": values})
    assert told in helm_template(tmp_path).stderr
    with pytest.raises(TextError, match=told):
        ValuesFiles().registry_skills(tmp_path)


@pytest.mark.parametrize("commit", ["1234567", "0012345", "1e5", "9" * 40, "0b2cf11"])
def test_the_commit_arrives_as_text(tmp_path, commit):
    write(tmp_path, chart_files() | {"a/SKILL.md": GUIDE, "values.yaml": f"skills: {{b: {LINE}}}"})
    printed = CliRunner().invoke(app, ["render", str(tmp_path), "--commit", commit]).stdout
    from_helm = [rendered(tmp_path, flag, f"commit={commit}") for flag in ("--set", "--set-string")]
    for bodies in (by_name(printed), *from_helm):
        found = {name: annotation(body, names.COMMIT_ANNOTATION) for name, body in bodies.items()}
        assert found == {"a": commit, "b": commit}
    assert annotation(rendered(tmp_path)["a"], names.COMMIT_ANNOTATION) is None


def long_names(count, folder=""):
    return {f"{folder}{number:0240}": "" for number in range(count)}


ROOM = 2**20 - len(GUIDE)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"data": "x" * ROOM}, None),
        ({"data": "\ufeff" + "x" * ROOM}, None),
        ({"data": bytes(ROOM)}, None),
        ({"data": "x" * (ROOM + 1)}, "Its files hold 1025 KiB, and the limit is 1024 KiB."),
        ({"data": bytes(5 * 2**20)}, "Its files hold 5121 KiB, and the limit is 1024 KiB."),
        ({"data": "<" * 523_000}, None),
        (
            {"data": "<\x1b" * 262_000},
            "Its files take 3071 KiB as JSON, and the limit is 3068 KiB.",
        ),
        (long_names(980, "a/"), None),
        (long_names(990, "a/"), "Its paths and settings take 257 KiB, and the limit is 255 KiB."),
        (
            long_names(1100) | {"data": "x" * ROOM},
            "Its files and their names take 1562 KiB, and the limit is 1532 KiB.",
        ),
    ],
)
def test_the_chart_and_lint_find_the_same_folders_too_large(tmp_path, files, cause):
    write(tmp_path, chart_files() | {"small/SKILL.md": GUIDE})
    write(tmp_path / "big", files | {"SKILL.md": GUIDE})
    bodies = rendered(tmp_path)
    problem = annotation(bodies["big"], names.PROBLEM_ANNOTATION)
    assert excess(tmp_path, "big", {}) == cause
    assert cause in problem if cause else problem is None
    assert bodies["small"]["data"] == {"SKILL.md": GUIDE}


def test_a_small_config_map_stands_in_for_a_large_folder(tmp_path):
    documents = {"SKILL.md": GUIDE, "manifest.yaml": "enabled: false"}
    others = {"run.py": "", "a/SKILL.md": GUIDE, "big-skill.yaml": "#" * 2**20, "logo": b"\0"}
    write(tmp_path, chart_files() | {"values.yaml": "defaults: {scope: private}"})
    write(tmp_path / "sales/design", documents | others)
    [body] = rendered(tmp_path).values()
    assert (body["data"], body.get("binaryData")) == (documents, None)
    assert annotation(body, names.SETTINGS_ANNOTATION) == '{"scope":"private"}'
    problem = annotation(body, names.PROBLEM_ANNOTATION)
    assert "`skillctl push sales/design oci://HOST/design:TAG`" in problem
    assert '`sales/design: {source: {oci: "oci://HOST/design:TAG"}}`' in problem
    entries = {key: text.encode() for key, text in body["data"].items()}
    with pytest.raises(BundleError, match="which the ConfigMap lacks"):
        assemble(entries, json.loads(annotation(body, names.PATHS_ANNOTATION)))


@pytest.mark.parametrize(("size", "code"), [(5 * 2**20, 0), (5 * 2**20 + 1, 1)])
def test_lint_refuses_the_files_that_helm_does(tmp_path, size, code):
    write(tmp_path, chart_files() | {"a/SKILL.md": GUIDE, "docs/film.mp4": bytes(size)})
    assert helm_template(tmp_path).returncode == code
    assert CliRunner().invoke(app, ["lint", str(tmp_path)]).exit_code == code


TREE = ["a/b/c.md", "a/b.md", "a/tests/x", "b/a/x", "b/tests", "c.md", "[x]", "é.md", "#x", "a b"]
PATTERNS = [
    *["a", "a/", "/a", "/a/", "a/b", "b/c.md", "*/b", "*/*/*.md", "a/*", "./a", "/", "a//", "#x"],
    *["tests", "tests/", "*.md", "/*.md", "?.md", "[a-b].md", "[^b].md", "[!b].md", "[c-a].md"],
    *["\\[x]", "[x]", "\\#x", " a b ", "a[/]b.md", "\ufeffc.md\r\nb/\r\n", "c.md # Mine"],
    *["![^b]*", "!*", "*.md\n![^b]*", "**/x", "[", "[]", "[^]", "[a-]", "x\\", "x*[", "a*["],
]


@pytest.mark.parametrize("text", PATTERNS)
def test_helmignore_is_read_as_helm_does(tmp_path, text):
    listing = "files: {{ range $path, $_ := .Files }}\n- {{ quote $path }}{{ end }}"
    chart = {"Chart.yaml": chart_files()["Chart.yaml"], "templates/list.yaml": listing}
    write(tmp_path, chart | dict.fromkeys(TREE, "") | {".helmignore": text.encode()})
    (tmp_path / "link").symlink_to("a")
    done = helm_template(tmp_path)
    assert bool(done.returncode) == bool(read_helmignore(tmp_path).faults), done.stderr
    if not done.returncode:
        ours = {path for path, _ in loaded_files(tmp_path)} - set(chart)
        assert ours == set(yaml.safe_load(done.stdout)["files"])


def test_lint_finds_a_folder_that_fits_the_chart_and_not_a_revision(tmp_path):
    write(tmp_path, {"big/data": random.Random(0).randbytes(1000 * 1024)})
    assert excess(tmp_path, "big", {}) == "Its files pack to 1001 KiB, and the limit is 950 KiB."
