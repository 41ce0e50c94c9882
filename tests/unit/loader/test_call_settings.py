"""`shell`, `workspace` and `input`: where each is read, and what it does to a contract."""

import pytest

from skill_operator.contract.compatibility import breaking_changes
from skill_operator.contract.definition import Shape
from skill_operator.contract.schema.checker import Checker, Mismatch
from tests.unit.loader.samples import error, good, manifest, script, typed, warnings

SHELL = {"shell": True}
INSTRUCTIONS = {"SKILL.md": script()["SKILL.md"]}
FLAGS = "inputs: [{name: top, type: integer, flag: --top}]\n"


def test_a_shell_skill_takes_a_script_or_a_command():
    contract = good(script(), SHELL).contract

    assert list(contract.input_schema["properties"]) == [
        *("command", "script", "args", "stdin", "files")
    ]
    assert Checker(contract).input({"command": "ls"})["command"] == "ls"
    assert Checker(contract).input({"script": "scripts/do.py"})["args"] == []


def test_instructions_with_a_shell_run_commands_with_their_requirements():
    definition = good(INSTRUCTIONS | {"requirements.txt": b"pillow"}, SHELL)

    assert definition.contract.shape == Shape.SCRIPT
    assert list(definition.contract.input_schema["properties"]) == ["command", "stdin", "files"]
    assert definition.settings.timeout_seconds == 30
    assert definition.settings.dependencies.python == ["pillow"]
    assert good(INSTRUCTIONS, SHELL | {"timeoutSeconds": 5}).settings.timeout_seconds == 5


def test_a_command_for_a_skill_without_a_shell_says_how_to_get_one():
    with pytest.raises(Mismatch, match=r"command: .* set 'shell: true'.*--shell"):
        Checker(good(script()).contract).input({"command": "ls"})


@pytest.mark.parametrize("files", [script(), INSTRUCTIONS])
def test_turning_the_shell_on_or_off_is_a_revision_but_breaks_nothing(files):
    off, on = good(files), good(files, SHELL)

    assert on.digest != off.digest == good(files, {"shell": False}).digest
    assert breaking_changes(off.contract, on.contract) == []
    assert breaking_changes(on.contract, off.contract) == []


def test_removing_a_shell_skills_script_still_breaks_callers():
    old, new = good(script(), SHELL).contract, good(INSTRUCTIONS, SHELL).contract

    assert breaking_changes(old, new) == ["input 'script' no longer accepts 'scripts/do.py'"]


@pytest.mark.parametrize("build", [script, typed])
@pytest.mark.parametrize(
    "line",
    ["shell: bash", "shell: true", "Shell: yes", "workspace: ~/work", "input: [a file]", "input:"],
)
def test_another_tools_key_sets_nothing(build, line):
    assert good(build(line)).settings.to_json().keys().isdisjoint({"shell", "workspace", "input"})


def test_a_shell_in_front_matter_says_where_it_belongs():
    [message] = warnings(script("shell: true"))

    assert "values.yaml" in message
    assert warnings(script("shell: bash")) == []


@pytest.mark.parametrize(
    ("files", "spec"), [(typed(""), SHELL), (script(), {"workspace": True, "input": "argv"})]
)
def test_a_setting_for_another_shape_changes_nothing(files, spec):
    assert good(files, spec) == good(files)


def test_a_typed_skill_asks_for_a_workspace_and_an_argument_and_the_spec_wins():
    files = typed("workspace: true\ninput: argv")
    asked, refused = good(files), good(files, {"workspace": False})

    assert asked.settings.to_json().items() >= {"workspace": True, "input": "argv"}.items()
    assert warnings(files) == []
    assert (refused.settings.workspace, refused.settings.input) == (False, "argv")
    assert refused.digest != asked.digest == good(files, {"workspace": True}).digest


@pytest.mark.parametrize(
    ("files", "spec", "words"),
    [
        (script("secrets: [{name: login}]"), SHELL, "Secrets"),
        (script("kubernetes: [{resources: [pods], verbs: [get]}]"), SHELL, "Kubernetes token"),
        (script(), SHELL | {"serviceAccount": "reader"}, "Kubernetes token"),
        (script(), {"shell": "bash"}, "shell cannot be 'bash'"),
        (typed("isolation: worker\nworkspace: true"), {}, "cannot take a workspace"),
        (typed("isolation: worker"), {"input": "argv"}, "as an argument"),
        (manifest(FLAGS + "input: argv"), {}, "as a flag"),
    ],
)
def test_settings_that_conflict_are_an_error(files, spec, words):
    assert words in error(files, spec).message
