import json

import pytest
from typer.testing import CliRunner

from skill_operator.cli.main import app

MANIFEST = "name: a\ndescription: Does things.\ninputs: {n: integer}\n"
ERRORS = "errors:\n  - {code: BAD_N, meaning: Bad}\n"
POLICY = "kind: Namespace\n---\nkind: SkillPolicy\nspec: {namespaces: [t-*], secrets: [db]}\n"


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(files, *options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / name).write_text(text)
        return CliRunner().invoke(app, ["lint", ".", *options])

    return run


def found(result):
    skills = json.loads(result.stdout)
    return [f"{d['file']}:{d['line']} {d['code']}" for s in skills for d in s["diagnostics"]]


@pytest.mark.parametrize(
    ("keys", "code", "expected"),
    [
        ("", "import json, torch", ["run.py:1 import"]),
        ("", "import json, yaml", []),
        ("dependencies: {python: [PyYAML>=6]}", "import yaml", []),
        ("", "import telnetlib", ["run.py:1 import"]),
        ("image: mine", "import torch", []),
        ("", '# /// script\n# dependencies = ["pillow"]\n# ///\nimport PIL.Image', []),
        ("", "try:\n import torch\nexcept ImportError:\n torch = None", []),
        ("", "try:\n import torch\nexcept ImportError:\n exit(1)", ["run.py:2 import"]),
        ("", '"""\nimport this_too, shell=True\n"""', []),
        ("", "run(\n x, shell=True)", ["run.py:2 shell"]),
        ("", "fail('E_SKILL_001')  # E_SKILL_002", ["run.py:1 unlisted-code"]),
        ("", "print({'error': 'NO_LUCK'})", ["run.py:1 unlisted-code"]),
        (ERRORS, "fail('BAD_N')\nfail('WORSE_N')\ngetenv('HOME')", ["run.py:2 unlisted-code"]),
        (ERRORS, "pass  # BAD_N", ["skill.yaml:5 unused-code"]),
        (ERRORS + "examples: [{input: {n: x}, error: BAD_N}]", "pass", []),
        ("model_requirements: {context: 8000}", "", ["skill.yaml:4 foreign-key"]),
        ("schedule: '0 3 * * *'", "", ["skill.yaml:4 schedule"]),
        ("timeout: soon", "run(x, shell=True)", ["run.py:1 shell", "skill.yaml:4 setting"]),
    ],
)
def test_findings(lint, keys, code, expected):
    assert found(lint({"skill.yaml": MANIFEST + keys, "run.py": code}, "--json")) == expected


@pytest.mark.parametrize("text", ["Runs every day.", "每天凌晨 2 点执行", "At 0 3 * * 1 it prunes"])
def test_a_schedule_in_prose(lint, text):
    files = {"skill.yaml": MANIFEST.replace("Does things.", text), "run.py": ""}
    assert found(lint(files, "--json")) == ["skill.yaml:2 schedule"]


def test_requirements_own_modules_and_interpreters(lint):
    files = {"SKILL.md": "---\ndescription: x\n---", "requirements.txt": "scikit-learn==1\n"}
    files |= {"a.py": "import sklearn, b", "b.py": "", "c.sh": "", "d.js": "", "e.rb": ""}
    assert found(lint(files, "--json")) == ["e.rb:1 interpreter"]
    assert [lint({}).exit_code, lint({}, "--strict").exit_code] == [0, 1]


def test_a_broken_skill_is_still_described_and_a_repeated_name_is_reported(lint):
    files = {"a/skill.yaml": MANIFEST + "version: 1.10", "b/skill.yaml": MANIFEST, "b/run.py": ""}
    result = lint(files, "--json")
    first = json.loads(result.stdout)[0]
    assert list(first) == ["path", "name", "version", "description", "shape", "ok", "diagnostics"]
    assert list(first.values())[:6] == ["a", "a", "1.10", "Does things.", "typed", False]
    assert found(result) == ["skill.yaml:1 entrypoint", "skill.yaml:1 duplicate-name"]
    assert result.exit_code == 1


def test_text_quotes_the_line_and_annotations_escape(lint, monkeypatch):
    text = lint({"a,b/skill.yaml": MANIFEST + "timeout: 5%", "a,b/run.py": ""}).stdout
    assert text.startswith("a,b/skill.yaml:4: error[setting]: ")
    assert text.endswith("\n    4 | timeout: 5%\n")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    [line] = lint({}).stdout.splitlines()
    assert line.startswith("::error file=a%2Cb/skill.yaml,line=4,title=setting::")
    assert "'5%25'" in line


def test_policies_grant_by_namespace(lint):
    files = {"a/skill.yaml": MANIFEST + "secrets: [{name: db}]", "a/run.py": "", "p.yaml": POLICY}
    options = ["--json", "--policy", "p.yaml", "-n", "t-1"]
    assert lint(files, *options).exit_code == 0
    result = lint({}, *options, "-n", "prod")
    assert found(result) == ["skill.yaml:4 not-permitted"]
    assert "namespace prod: secrets: db" in result.stdout
    result = lint({"p.yaml": POLICY.replace("secrets", "secret")}, *options)
    assert (result.exit_code, "spec.secret:" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "ignored", "code"),
    [("---\ndescription: x\n---", "", 0), ("---\ndescription: x\n---", "docs/", 1), ("Pin", "", 1)],
)
def test_a_document_may_link_only_to_a_visible_definition(lint, tmp_path, text, ignored, code):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/SKILL.md").symlink_to("../docs/a.md")
    assert lint({"docs/a.md": text, ".skillignore": ignored}).exit_code == code
    assert CliRunner().invoke(app, ["lint", "a"]).exit_code == 1


def test_nothing_to_lint_is_not_a_pass(lint):
    assert lint({}).exit_code == 2


DOCUMENT = "---\ndescription: Does things.\n---\n"


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        ({"team/a/skill.yaml": MANIFEST, "team/a/run.py": ""}, []),
        ({"x/y/a/skill.yaml": MANIFEST, "x/y/a/run.py": ""}, ["would not find this manifest"]),
        ({"b/skill.yaml": MANIFEST, "b/run.py": ""}, ["it is named b"]),
        ({"a.md": DOCUMENT, "a.py": ""}, ["finds only folders"]),
        ({"charts/a/SKILL.md": DOCUMENT}, ["Helm keeps"]),
        ({"a/SKILL.md": DOCUMENT, ".skillignore": "x"}, ["ignores .skillignore"]),
        ({"a/SKILL.md": DOCUMENT, "a/data": "x" * 2**20}, ["do not fit a ConfigMap"]),
        ({"a/SKILL.md": DOCUMENT, "a/b/SKILL.md": DOCUMENT}, ["inside another skill"]),
    ],
)
def test_what_a_repositorys_chart_would_deploy_differently(lint, files, causes):
    chart = {"Chart.yaml": "annotations: {skill-operator.dev/repository: 'true'}"}
    skills = json.loads(lint(files | chart, "--json").stdout)
    messages = [each["message"] for skill in skills for each in skill["diagnostics"]]
    assert len(messages) == len(causes)
    assert all(cause in message for cause, message in zip(causes, messages, strict=True))
