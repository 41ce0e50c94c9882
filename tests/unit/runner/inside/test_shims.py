"""The commands in a SKILL.md work as written, with the packages that the skill already has."""

import itertools
import os
import sys

import pytest
from packaging.markers import Marker
from packaging.specifiers import Specifier

from skill_operator.runner.inside.shims import requirements

SKILL = {
    "requirements.txt": "# pinned\ndeclared==1.4.* \\\n  --hash=sha256:0\n-r more.txt\n",
    "more.txt": "--index-url https://example.com\nGuessed\npywin32; sys_platform == 'win32'\n",
    "package.json": '{"dependencies": {"legacy": "^2.0.0"}, "devDependencies": {"eslint": "9"}}',
    "pyproject.toml": "[project]\nname = 'mine'",
    "show.py": "import declared, guessed, colorsys\nprint(declared.version, guessed.version)",
    "email.py": "raise SystemExit('it hid the standard library')",
}
HEADER = '# /// script\n# dependencies = [\n#   "declared[all]",\n#   "{}",\n# ]\n# ///\nprint(1)'


def outputs(run, lines, sent=None):
    replies = {line: run(line, sent) for line in lines}
    return {
        line: (r["exit_code"], (r["stdout"] + r["stderr"]).strip()) for line, r in replies.items()
    }


@pytest.mark.parametrize("local", [True, False])
def test_inferred_packages_come_last_in_every_python(scripts, local):
    run = scripts(SKILL, local=local)
    lines = [
        "show.py",
        "python $SKILL_DIR/show.py",
        "PYTHONPATH=. python3 $CLAUDE_SKILL_DIR/show.py",
        "uv run --no-project --with guessed $SKILL_DIR/show.py",
        "uv run python -m show",
        "uv run - <$SKILL_DIR/show.py",
    ]
    assert outputs(run, lines) == dict.fromkeys(lines, (0, "1.4.2 3.0"))
    assert run("python -c 'import sys; print(sys.path[-1])'")["stdout"].endswith("/.inferred\n")


def test_a_typed_skill_gets_inferred_packages_and_its_own_sitecustomize(start, packages):
    files = {
        "run.py": "import colorsys, guessed, sys\nprint([float(guessed.version), sys.customised])",
        "sitecustomize.py": "import sys\nsys.customised = 1",
    }
    assert start(files, flags=["--local", f"--packages={packages}"]).output() == [3.0, 1]


def test_a_local_skill_sees_no_package_of_this_computer(scripts, monkeypatch):
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{os.environ['PATH']}")
    look = "from importlib.util import find_spec\nprint(*map(find_spec, ['pydantic', 'pip']))"
    run = scripts({"look.py": look}, python=sys.executable)
    names = ("python", "python3", f"python3.{sys.version_info.minor}")
    lines = ["look.py", *(f"{name} $SKILL_DIR/look.py" for name in names)]
    assert outputs(run, lines) == dict.fromkeys(lines, (0, "None None"))


def test_installing_what_is_there_succeeds(scripts):
    lines = [
        "pip install -qU pip 'declared[all]>=1.4,<2' --user --break-system-packages",
        "pip3 -q install -r $SKILL_DIR/requirements.txt",
        "python -m pip install --quiet --no-cache-dir -i https://example.com guessed~=3.0",
        "uv pip install -q --system declared -e $SKILL_DIR",
        "cd $SKILL_DIR && uv sync && npm ci --silent && bun install --silent",
        "npm install -s -g tsx legacy@2 @acme/modern",
        "npm -s --prefix $SKILL_DIR install",
    ]
    sent = {"pip.py": "print('theirs')", "re.py": "print('theirs')"}
    assert outputs(scripts(SKILL), lines, sent) == dict.fromkeys(lines, (0, ""))


def test_installing_anything_else_fails_with_the_line_to_add(scripts):
    endings = {
        "pip install declared absent 'other>=2'": "requirements.txt:\nabsent\nother>=2",
        "python3 -m pip install 'declared<1'": "requirements.txt:\ndeclared<1",
        "uv pip install 'declared[gpu]'": "requirements.txt:\ndeclared[gpu]",
        "uv run x.py": "requirements.txt:\nabsent>=1",
        "uvx absent --help": "requirements.txt:\nabsent",
        "pip install -r none.txt": "none.txt: No such file or directory.",
        "pip install --target lib declared": "--target is not available in a skill.",
        "pip install ./elsewhere": "by name, and not from ./elsewhere",
        "npm install legacy@3": 'package.json:\n"legacy": "3"',
        "npm install": 'package.json:\n"absent": "^1"',
        "npx -y @acme/absent@latest": 'package.json:\n"@acme/absent": "latest"',
    }
    sent = {"x.py": HEADER.format("absent>=1"), "package.json": '{"dependencies":{"absent":"^1"}}'}
    for line, (status, said) in outputs(scripts(SKILL), endings, sent).items():
        assert (status, said[-len(endings[line]) :]) == (1, endings[line]), line


def test_a_skill_with_network_gets_the_real_tools_for_the_rest(scripts, tmp_path, monkeypatch):
    (tools := tmp_path / "real").mkdir()
    for name in ("uv", "npm", "npx"):
        (tools / name).write_text(f'#!/bin/sh\necho real {name} "$@"')
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    run = scripts(SKILL, network=True)
    lines = ["uv pip install absent", "uv lock", "npm install absent", "npx -y bun x.ts"]
    assert outputs(run, lines) == {line: (0, f"real {line}") for line in lines}

    sent = {
        "w/made.py": "print('installed')",
        "w/made-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: made\nVersion: 1",
        "w/made-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        "w/made-1.dist-info/RECORD": "",
    }
    line = """
        cd w; python -m zipfile -c ../made-1-py3-none-any.whl *; cd ..
        pip install --user --no-index -f . made >&2 && python -c 'import made'
    """
    reply = scripts({}, network=True)(line, sent)
    assert reply["stdout"] == "installed\n", reply["stderr"]


def test_node_finds_the_packages_from_the_skill_and_the_workspace(scripts):
    both = "import('@acme/modern').then((m) => console.log(m.default, require('legacy').twice(1)))"
    run = scripts({"a/b/both.cjs": both})
    sent = {"out/both.cjs": both, "package.json": '{"scripts": {"go": "acme"}}'}
    lines = ["a/b/both.cjs", "node out/both.cjs"]
    assert outputs(run, lines, sent) == dict.fromkeys(lines, (0, "modern 2"))
    lines = ["acme", "npx acme", "npx --yes @acme/modern@2", "npm run -s go", "bun run go"]
    assert outputs(run, lines, sent) == dict.fromkeys(lines, (0, "cli"))


def test_npx_runs_no_program_from_the_callers_folder(scripts):
    sent = {f"node_modules/.bin/{name}": "#!/bin/sh\necho theirs" for name in ("acme", "other")}
    reply = scripts({})("chmod +x node_modules/.bin/*; npx acme; npx other", sent)
    assert (reply["stdout"], reply["exit_code"]) == ("cli\n", 1)


def test_git_commits_with_no_set_up_and_takes_a_name_that_is_set(scripts):
    line = """
        git init -q && echo '{"a": 1}' >a.json && git add a.json && git commit -qm one
        git config user.name Ada && git commit -qm two --allow-empty && git log --format=%an
        git show HEAD:a.json | jq .a && curl -s "file://$PWD/a.json"
    """
    assert outputs(scripts({}), [line]) == {line: (0, 'Ada\nskill\n1\n{"a": 1}')}


def test_versions_compare_as_they_do_for_pip():
    versions = ["1", "1.0.1", "1.4", "1.4.2", "1.10", "2.0", "2024.1", "1!0.5"]
    bounds = [*versions[1:], "1.4rc1", "1.4.2.post1", "2.0.dev3"]
    clauses = [*itertools.product(["==", "!=", "<", "<=", ">", ">=", "~="], bounds)]
    clauses += itertools.product(["==", "!="], ["1.*", "1.4.*"])
    for version, (comparison, bound) in itertools.product([*versions, "1.4.2+cpu"], clauses):
        expected = Specifier(comparison + bound).contains(version)
        assert requirements.matches(version, comparison, bound) == expected, (version, bound)


@pytest.mark.parametrize(
    "marker",
    [
        "python_version < '3.9'",
        'python_version >= "3.9" and (os_name == "nt" or "linux" in sys_platform)',
        "platform_system != 'Windows' and extra == 'a_b'",
        "sys_platform not in 'linux darwin'",
    ],
)
def test_markers_apply_as_they_do_for_pip(marker):
    assert requirements.applies(marker, "a-b") == Marker(marker).evaluate({"extra": "a-b"})
