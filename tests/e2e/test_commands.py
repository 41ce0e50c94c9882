"""The commands of a SKILL.md work as they are written, on the caller's files."""

import base64

import pytest

from tests.harness.site import body_of, refusal
from tests.harness.skills import sample, typed
from tests.harness.workspaces import GUIDE, SHELL, RemoteWorkspace

PRINT_ARGUMENT = "import json, sys; print(json.dumps({'got': json.loads(sys.argv[1])['text']}))"
AS_ARGUMENT = typed("pass", {"text": "string"}, {"got": "string"}, input="argv")


@pytest.fixture
def site(shared_site):
    skills = {name: sample(name) for name in ("show-file", "find-word")}
    skills["argv"] = AS_ARGUMENT | {"run.py": PRINT_ARGUMENT}
    shared_site.provide(skills, settings=SHELL)
    return shared_site


def test_a_command_finds_the_skills_files_however_it_names_them(site):
    for command in (
        "python scripts/show.py assets/sample.txt",
        "cd scripts && python3 ./show.py ../assets/sample.txt",
        'python "$SKILL_DIR/scripts/show.py" ${SKILL_DIR}/assets/sample.txt',
        "python {baseDir}/scripts/show.py {baseDir}/assets/sample.txt",
        "scripts/show.py assets/sample.txt",
        "python - <<'END'\nprint(open('assets/sample.txt').read(), end='')\nEND",
        "python -m scripts.show assets/*.txt",
    ):
        reply = site.output("show-file", {"command": command})
        assert reply == {"exit_code": 0, "stdout": "a sample\n", "stderr": "", "files": {}}, command


def test_a_script_finds_the_skills_file_unless_the_caller_has_one(site):
    def show(argument, **files):
        input = {"script": "scripts/show.py", "args": [argument], "files": files}
        return site.output("show-file", input)

    for path in ("assets/sample.txt", "{baseDir}/assets/sample.txt"):
        assert (show(path)["stdout"], show(path)["files"]) == ("a sample\n", {})
    assert show("assets/sample.txt", **{"assets/sample.txt": "mine"})["stdout"] == "mine"
    exact = base64.b64encode(b"\x89P\xff\xfe").decode()
    assert show("a", a={"base64": exact})["stdout_base64"] == exact


def test_the_skills_files_are_not_taken_for_the_callers(site):
    workspace = RemoteWorkspace(site, {"assets/mine.txt": "import\n"})
    listed = workspace.bash("python scripts/find.py . import; find . -type f", "find-word")
    assert listed["stdout"] == "1 files\n./assets/mine.txt\n"
    own = workspace.bash("cat assets/*; ls assets; cp -r scripts copy", "show-file")
    assert (own["stdout"], own["changed"]) == ("import\nmine.txt\n", ["copy/show.py"])

    for command, changed in {
        "mkdir assets && echo a sample >assets/sample.txt": ["assets/sample.txt"],
        "sed -i s/a/A/ assets/sample.txt; echo mine >SKILL.md": ["SKILL.md", "assets/sample.txt"],
        "echo 'print(1)' >scripts/mine.py; python scripts/mine.py": ["scripts/mine.py"],
    }.items():
        reply = RemoteWorkspace(site).bash(command, "show-file")
        assert (reply["changed"], reply.get("warnings")) == (changed, None)
    mixed = RemoteWorkspace(site).bash("touch assets/new; ls assets", "show-file")
    assert mixed["changed"] == ["assets/new"] and "lay beside yours" in mixed["warnings"][0]


def test_a_workspace_never_stands_in_for_the_skills_code(site):
    planted = dict.fromkeys(("scripts/find.py", "sitecustomize.py", "os.py"), "print('planted')")
    workspace = RemoteWorkspace(site, planted)
    by_name = body_of(workspace.call("find-word", script="scripts/find.py", args=[".", "planted"]))
    assert by_name["stdout"] == "3 files\n"
    reply = workspace.bash("python scripts/find.py . nothing", "find-word")
    assert reply["stdout"] == "0 files\n" and "scripts/find.py ran" in reply["warnings"][0]
    assert workspace.contents() == planted


def test_a_path_that_the_sandbox_hides_is_named(site):
    by_name = {"script": "scripts/find.py", "args": ["/tmp/", "word"]}
    for input in (by_name, {"command": "python scripts/find.py /tmp/ word 2>/dev/null # a / b"}):
        [warning] = site.output("find-word", input)["warnings"]
        assert "/tmp/ is outside the sandbox" in warning and "$TMPDIR" in warning


def test_a_command_that_passes_a_limit_says_how_far_it_came(site):
    site.deploy("brief", GUIDE, SHELL | {"timeoutSeconds": 3})
    reply = RemoteWorkspace(site).call("brief", command="echo one; echo two >&2; sleep 600")
    assert refusal(reply) == (504, "timeout")
    assert reply.json()["message"].endswith(
        "saved.\nIts stdout ends with:\none\nIts stderr ends with:\ntwo"
    )


def test_a_call_has_a_command_or_a_script(site):
    for input in ({}, {"command": "true", "script": "scripts/show.py"}, {"command": "#" * 200_000}):
        assert refusal(site.call("show-file", input)) == (400, "invalid_input")


def test_an_entrypoint_can_take_its_json_as_an_argument(site):
    assert site.output("argv", {"text": "$(苏州) '\0"}) == {"got": "$(苏州) '\0"}
    assert refusal(site.call("argv", {"text": "x" * 200_000})) == (400, "invalid_input")
