"""`lint` checks each step, field and type against the contracts beside it, with the line."""

import json

import pytest
from typer.testing import CliRunner

from skill_operator.cli.main import app
from tests.harness.composition import calling
from tests.harness.skills import echo, edited, write

FLOW = {
    "workflow.yaml": """\
version: 1.0.0
description: Echoes twice.
inputs: [{name: id, type: string, required: true}, {name: count, type: integer}]
steps:
  - id: first
    uses: echo>=1.0
    with:
      id: ${{ inputs.id }}
      seconds: 0
  - id: second
    uses: echo
    if: steps.first.edition > 0
    for_each: [a, b]
    max_parallel: 2
    with: {id: "${{ item }}"}
    undo: {uses: echo, with: {id: "${{ output.id }}"}}
outputs:
  - {name: count, type: integer, value: "${{ size(steps.second) }}"}
examples:
  - input: {id: a}
    mocks: [{skill: echo, output: {id: a, edition: 1}}]
"""
}


def errors(folder, skills):
    for name, files in skills.items():
        write(folder / name, files)
    linted = json.loads(CliRunner().invoke(app, ["lint", "--json", str(folder)]).stdout)
    found = (each for skill in linted for each in skill["diagnostics"])
    return [(f"{each['file']}:{each['line']}", each["code"], each["message"]) for each in found]


def test_a_sound_workflow_has_no_finding(tmp_path):
    assert errors(tmp_path, {"echo": echo(), "flow": FLOW}) == []


def test_a_contract_can_tell_how_a_steps_output_divides(tmp_path):
    files, _ = edited(FLOW, "workflow.yaml", "first.edition > 0", "first.edition / 2 > 0")
    assert errors(tmp_path, {"echo": echo(), "flow": files}) == []


@pytest.mark.parametrize("used", ["common", "common-prod"])
def test_a_name_must_hold_the_namespace_to_which_the_values_send_its_team(tmp_path, used):
    (tmp_path / "Chart.yaml").write_text("annotations: {skill-operator.dev/repository: '1'}")
    (tmp_path / "values.yaml").write_text("namespaces: {common: common-prod}")
    found = errors(tmp_path, {"common/echo": echo(), "sales/top": calling(f"{used}/echo")})
    assert ["Write common-prod/echo." in each[2] for each in found] == [True] * (used == "common")


@pytest.mark.parametrize(
    ("old", "new", "code", "said"),
    [
        ("echo>=1.0", "ehco", "dependency", "no skill ehco"),
        ("echo>=1.0", "echo>=2", "dependency", "is at version 1.0.0"),
        ("echo>=1.0", "echo@v1", "step", "is not a skill's name"),
        ("seconds: 0", "secnds: 0", "dependency", "Did you mean 'seconds'"),
        ("seconds: 0", "seconds: soon", "dependency", "echo refuses this"),
        ("inputs.id }}", "inputs.count }}", "dependency", "must be string, and is integer"),
        ("inputs.id }}", "inputs.di }}", "expression", "di"),
        ("inputs.id }}", "item }}", "expression", "item"),
        ("first.edition", "first.edtion", "dependency", "edition"),
        ("first.edition", "frist.edition", "step", "Did you mean 'first'"),
        ("first.edition > 0", "first.id", "dependency", "`if` must be boolean"),
        ("steps.first.edition > 0", "! has(inputs.count)", "step", "takes a leading ! for a tag"),
        ("steps.first.edition > 0", "!inputs.id", "step", "takes a leading ! for a tag"),
        ("${{ inputs.id }}", "Dear {{ inputs.id }}", "expression", "This is plain text"),
        ("seconds: 0", "seconds: ${{ [1, 0.5][0] / 2 }}", "dependency", "drops the fraction"),
        ("[a, b]", "inputs.id", "expression", "`for_each` must be array"),
        ("max_parallel: 2", "max_parallel: 0", "step", "from 1 to 64"),
        ("max_parallel: 2", "max_paralel: 2", "step", "Did you mean 'max_parallel'"),
        ("output.id", "output.edition", "dependency", "must be string"),
        ("size(steps.second)", "steps.second", "expression", "must be integer, and is array"),
    ],
)
def test_a_fault_in_a_workflow_has_its_line(tmp_path, old, new, code, said):
    files, place = edited(FLOW, "workflow.yaml", old, new)
    [found] = errors(tmp_path, {"echo": echo(), "flow": files})
    assert found[:2] == (place, code) and said in found[2]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("      id: ${{ inputs.id }}\n", "", "echo>=1.0 needs the input 'id'"),
        ("inputs.id }}", "steps.second[0].id }}", "wait for each other"),
        ("id: second", "id: first", "Two steps have the id first"),
        ("edition: 1}", "edition: one}", "could never give this mock's output"),
        ("skill: echo", "skill: other", "which the skill does not call"),
        ("steps:", "memory_limit: 1Gi\nsteps:", "A workflow has no pod"),
    ],
)
def test_other_faults_in_a_workflow(tmp_path, old, new, said):
    found = errors(tmp_path, {"echo": echo(), "flow": edited(FLOW, "workflow.yaml", old, new)[0]})
    assert said in found[0][2], found


@pytest.mark.parametrize(
    ("skills", "said"),
    [
        ({"a": calling("b"), "b": calling("a")}, "a → b → a"),
        ({"a": calling("a")}, "a → a"),
        ({"a": echo(fallback="b"), "b": echo(fallback="a")}, "a → b → a"),
        ({"a": calling("b<1"), "b": echo()}, "It needs b<1"),
        ({"a": calling("b"), "b": {"SKILL.md": "---\ndescription: Words.\n---\n"}}, "instructions"),
        ({"a": echo(aliases=["/b"]), "b": echo()}, "/b"),
        ({"a": echo(aliases=["/c"]), "b": echo(aliases=["/c"])}, "/c"),
        ({"a": echo(cache={"ttl": 5}, confirm=True)}, "Remove 'cache' or 'confirm'"),
        ({"a": echo(cache={"ttl": 5}, workspace=True)}, "Remove 'cache' or 'workspace'"),
        ({"a": echo(precheck="chek.py") | {"check.py": ""}}, "Did you mean 'check.py'"),
        ({"a": echo(summary="${{ output.edtion }}")}, "edition"),
        ({"a": echo(fallbak="b")}, "Did you mean 'fallback'"),
    ],
)
def test_faults_between_skills_and_in_their_settings(tmp_path, skills, said):
    found = errors(tmp_path, skills)
    assert found and said in found[0][2], found
