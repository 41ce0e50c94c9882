"""What an earlier release stored opens whole, and gives the same revision."""

import base64
from pathlib import Path

import yaml

from skill_operator.api.names import derived_name
from skill_operator.api.policy import SkillPolicySpec
from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.api.skill import SkillSpec, SkillStatus
from skill_operator.contract.bundle import unpack
from skill_operator.contract.load import load
from skill_operator.controller.status import read_command, read_state

STORED = yaml.safe_load(Path(__file__).with_name("v1alpha1.yaml").read_text("utf-8"))


def test_a_revision_opens_and_its_files_make_no_new_one():
    body = STORED["SkillRevision"]
    revision = Revision.from_object(body)
    definition = load(unpack(base64.b64decode(body["spec"]["bundle"])), revision.skill).definition
    assert derived_name(revision.skill, definition.digest) == revision.name
    assert (definition.contract, definition.settings) == (revision.contract, revision.settings)


def test_a_skill_keeps_its_rollout():
    skill = STORED["Skill"]
    state = read_state(skill)
    assert (state.stable, state.canary.revision, state.holds["b"].reason) == ("a", "c", "Aborted")
    assert read_command(skill).id == state.answer.id
    assert SkillSpec.model_validate(skill["spec"]).timeout_seconds == 30
    assert SkillStatus.model_validate(skill["status"]).traffic[1].percent == 5


def test_a_run_and_a_policy_open():
    run = STORED["SkillRun"]
    assert SkillRunSpec.model_validate(run["spec"]).value == {"text": "a b"}
    assert SkillRunStatus.model_validate(run["status"]).result == {"words": 2}
    assert SkillPolicySpec.model_validate(STORED["SkillPolicy"]["spec"]).secrets == [
        "orders-reader"
    ]
