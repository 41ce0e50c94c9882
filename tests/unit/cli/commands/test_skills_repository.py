"""lint, diff, render and serve in a skills repository with large folders and registry lines."""

import json
import socket

import pytest
import yaml
from typer.testing import CliRunner

from skill_operator.cli.main import app
from skill_operator.cli.scaffold.repository import chart_files
from tests.harness.skills import write

GUIDE = "---\ndescription: Does things.\n---\nDo them.\n"
SMALL = {"sales/design/SKILL.md": GUIDE}
LARGE = SMALL | {"sales/design/fonts/a.ttf": bytes(2**21)}
HUGE = SMALL | {"sales/design/fonts/a.ttf": bytes(6 * 2**20)}
BROKEN = {"sales/design/SKILL.md": "---\ndescription: Draws.\ntimeout_seconds: soon\n---\n"}
IGNORED = {".helmignore": "/sales/design/"}


def line(reference='"oci://registry.example.com/design:1"', more=""):
    return {
        "values.yaml": f"skills:\n  sales/design:\n    source: {{oci: {reference}}}\n    {more}"
    }


def typed(kind, more=""):
    manifest = f"description: Does things.\ninputs: {{n: {kind}}}\n{more}"
    return {"sales/user/skill.yaml": manifest, "sales/user/run.py": ""}


@pytest.fixture
def skillctl(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(files, *words):
        write(tmp_path, chart_files() | files)
        return CliRunner().invoke(app, list(words))

    return run


def test_lint_prints_the_two_steps(skillctl):
    result = skillctl(LARGE, "lint", ".")
    assert result.exit_code == 1
    assert result.stdout.splitlines()[:4] == [
        "sales/design/SKILL.md:1: error[repository]: The folder's files do not fit a ConfigMap. "
        "Its files hold 2049 KiB, and the limit is 1024 KiB. Move it to a registry:",
        "  1. Run: skillctl push sales/design oci://HOST/design:TAG",
        "  2. Put this under 'skills:' in values.yaml, and remove the folder or list "
        "/sales/design/ in .helmignore:",
        '       sales/design: {source: {oci: "oci://HOST/design:TAG"}}',
    ]


@pytest.mark.parametrize(
    ("files", "causes"),
    [
        (HUGE | {".helmignore": "fonts/"}, []),
        (HUGE | IGNORED | {".skillignore": "x"}, []),
        (HUGE | IGNORED | line(), []),
        (LARGE | line(), []),
        (line(), []),
        (SMALL | {"sales/design/tests.py": "def (", ".helmignore": "tests.py"}, []),
        (HUGE, ["do not fit a ConfigMap", "Helm refuses the whole chart"]),
        (HUGE | BROKEN, ["timeout_seconds", "skillctl push", "Helm refuses the whole chart"]),
        (HUGE | line(), ["It holds 6144 KiB"]),
        (SMALL | {".helmignore": "**/x"}, ["It has no '**'"]),
        (SMALL | {".helmignore": "templates/"}, ["hides the chart's own templates/skills.yaml"]),
        (SMALL | {".helmignore": "*.txt\n!a.txt"}, ["'!' hides all that does not match"]),
        (SMALL | IGNORED | {"values.yaml": "skills: {sales/design: {}}"}, [".helmignore hides"]),
        (line("oci://registry.example.com/design"), ["names no version"]),
        (line("https://registry.example.com/design:1"), ["oci://"]),
        (line("7") | SMALL, ["must be text"]),
        (line(more="timeout_seconds: 4"), ["Did you mean 'timeoutSeconds'?"]),
        ({"values.yaml": "skills: {design: {}}"}, ["matches no skill"]),
        (typed("integer", "dependencies: {skills: [design]}"), ["There is no skill design"]),
        (typed("integer", "dependencies: {skills: [design, sales/design]}") | line(), []),
    ],
)
def test_what_lint_refuses(skillctl, files, causes):
    result = skillctl(files, "lint", ".", "--json")
    found = [each for skill in json.loads(result.stdout) for each in skill["diagnostics"]]
    errors = [each["message"] for each in found if each["severity"] == "error"]
    assert (result.exit_code, len(errors)) == (int(bool(causes)), len(causes)), errors
    assert all(cause in error for cause, error in zip(causes, errors, strict=True)), errors


def test_lint_names_the_place_of_a_fault_outside_a_skill(skillctl):
    result = skillctl(line("7") | {"docs/film.mp4": bytes(6 * 2**20)}, "lint", ".")
    places = [text.partition(" ")[0] for text in result.stdout.splitlines() if "error[" in text]
    assert places == ["values.yaml:3:", "docs/film.mp4:1:"]
    assert result.stderr == "1 skill, 2 errors, 0 warnings\n"


MANY = SMALL | {f"sales/design/cache/{number}": "" for number in range(2001)}


@pytest.mark.parametrize(
    ("old", "new", "statuses", "code"),
    [
        (LARGE, line(), ["registry"], 0),
        (LARGE, LARGE | IGNORED | line(), ["registry"], 0),
        (BROKEN | {"sales/design/example/SKILL.md": GUIDE}, line(), ["registry"], 0),
        (line(), SMALL, ["registry"], 0),
        ({}, line(), ["added"], 0),
        (line(), {}, ["removed"], 1),
        (SMALL | IGNORED | line(), SMALL | IGNORED, ["removed"], 1),
        (SMALL, SMALL | IGNORED, ["removed"], 1),
        (SMALL, line("design"), ["invalid"], 1),
        (BROKEN | {"values.yaml": "["}, SMALL, ["repaired"], 0),
        (MANY, MANY | {".helmignore": "cache/"}, ["repaired"], 0),
        (typed("number") | {"sales/user/data": bytes(2**21)}, typed("integer"), ["repaired"], 0),
        (typed("number"), typed("integer"), ["breaking"], 1),
    ],
)
def test_diff_compares_what_the_chart_deploys(tmp_path, old, new, statuses, code):
    write(tmp_path / "old", chart_files() | old)
    write(tmp_path / "new", chart_files() | new)
    words = ["diff", str(tmp_path / "old"), str(tmp_path / "new"), "--json"]
    result = CliRunner().invoke(app, words)
    found = [each["status"] for each in json.loads(result.stdout)]
    assert (found, result.exit_code) == (statuses, code)


def test_render_of_one_team_prints_only_its_lines(skillctl):
    files = line() | typed("integer") | {"shop/cart/SKILL.md": GUIDE}
    assert "skill-design" in skillctl(files, "render", "sales").stdout
    assert "skill-design" not in skillctl(files, "render", "shop").stdout


def test_render_prints_a_faulty_line_too_so_that_no_prune_deletes_its_skill(skillctl):
    result = skillctl(line("7"), "render", ".")
    assert (result.exit_code, "name: skill-design" in result.stdout) == (1, True)
    assert "values.yaml:3: source.oci must be text" in result.stderr


@pytest.mark.parametrize(("folder", "notes"), [({}, 1), (SMALL, 0)])
def test_serve_says_how_to_get_a_skill_that_has_no_folder(serve_notes, folder, notes):
    command = "skillctl pull oci://registry.example.com/design:1 sales"
    assert serve_notes(line() | folder).count(command) == notes


@pytest.fixture
def serve_notes(skillctl):
    """What `serve` prints before it finds its port taken."""
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        yield lambda files: skillctl(files, "serve", ".", "--port", port).stderr


def test_render_publishes_nothing_that_helmignore_lists(skillctl):
    files = SMALL | {"sales/design/notes.txt": "Private.", "drafts/next/SKILL.md": GUIDE}
    files[".helmignore"] = "notes.txt\n/drafts/\n"
    for folder in (".", "sales/design"):
        [rendered] = yaml.safe_load_all(skillctl(files, "render", folder).stdout)
        assert (rendered["metadata"]["name"], rendered["data"]) == (
            "skill-design",
            {"SKILL.md": GUIDE},
        )
    assert "skill-next" in skillctl(files, "render", "drafts/next").stdout
