"""What an earlier release stored opens whole, and gives the same revision."""

import base64
from pathlib import Path

import yaml

from skill_operator.api.names import derived_name
from skill_operator.api.policy import SkillPolicySpec
from skill_operator.api.revision import Revision
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.api.skill import SkillSpec, SkillStatus
from skill_operator.calls.routes import build_route
from skill_operator.contract.bundle import unpack
from skill_operator.controller.skills.status import read_command, read_state
from skill_operator.graph.graph import NO_SKILLS
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.loader.load import load

STORED = yaml.safe_load(Path(__file__).with_name("v1alpha1.yaml").read_text("utf-8"))


def test_a_revision_opens_and_its_files_make_no_new_one():
    body = STORED["SkillRevision"]
    revision = Revision.from_object(body)
    definition = load(unpack(base64.b64decode(body["spec"]["bundle"])), revision.skill).definition
    assert derived_name(revision.skill, definition.digest) == revision.name
    assert (definition.contract, definition.settings) == (revision.contract, revision.settings)


def test_an_unknown_key_is_ignored_in_a_contract_and_refused_in_the_settings():
    body = STORED["SkillRevision"]

    def stored(**changes):
        return Revision.from_object(body | {"spec": body["spec"] | changes})

    assert stored(contract='{"novelty": 1,' + body["spec"]["contract"][1:]) == stored()
    refused = stored(settings=body["spec"]["settings"] | {"permissions": {"novelty": 1}})
    assert refused.unreadable == "settings.permissions.novelty: unknown key"
    traffic = [{"revision": refused.name, "uid": refused.uid, "track": "stable", "percent": 100}]
    status = SkillStatus(traffic=traffic)
    route = build_route(("a", "b"), status, [refused], NO_SKILLS, disabled=False)
    assert route.targets == []


def test_a_skill_keeps_its_rollout():
    skill = STORED["Skill"]
    identity = {"name": "words", "uid": "u", "resourceVersion": "1"}
    cached = CachedSkill.parse(skill | {"metadata": skill["metadata"] | identity})
    state = read_state(cached)
    assert (state.stable, state.canary.revision, state.holds["b"].reason) == ("a", "c", "Aborted")
    assert read_command(cached).id == state.answer.id
    assert SkillSpec.model_validate(skill["spec"]).timeout_seconds == 30
    assert SkillStatus.model_validate(skill["status"]).traffic[1].percent == 5


def test_a_run_and_a_policy_open():
    run = STORED["SkillRun"]
    assert SkillRunSpec.model_validate(run["spec"]).value == {"text": "a b"}
    assert SkillRunStatus.model_validate(run["status"]).result == {"words": 2}
    assert SkillPolicySpec.model_validate(STORED["SkillPolicy"]["spec"]).secrets == [
        "orders-reader"
    ]
