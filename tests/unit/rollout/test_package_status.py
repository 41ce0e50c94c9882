"""What a Skill's status says of its packages."""

from dataclasses import replace

import pytest

from skill_operator.api.lock import InstallReport, Lock, LockedPackage
from skill_operator.api.skill import SkillStatus
from skill_operator.rollout.model import Observed, ObservedRevision, Source
from skill_operator.rollout.packages import describe_packages
from skill_operator.rollout.state import State
from skill_operator.rollout.status import describe
from skill_operator.rollout.step import step
from tests.harness.locks import needing

LOCK = Lock(packages=[LockedPackage(name="six", version="1.0", layer="inferred")])
SIX = "run.py:1: `six` is imported but not installed. Add the line `six` to requirements.txt"
ODD = "run.py:2: `odd` is imported but not installed"
NAME_IT = ". Add a line with the name of its package to requirements.txt"


@pytest.mark.parametrize(
    ("lock", "report", "installed", "missing"),
    [
        (LOCK, None, ["six 1.0 (inferred)"], [ODD + NAME_IT]),
        (LOCK, InstallReport(absent=[]), ["six 1.0 (inferred)"], []),
        (LOCK, InstallReport(provided=["six"], absent=[]), [], []),
        (Lock(failures={"six": "down"}), None, [], [f"{SIX}. Cause: down", ODD + NAME_IT]),
        (LOCK, InstallReport(failures={"six": "502"}, absent=["six"]), [], [f"{SIX}. Cause: 502"]),
    ],
)
def test_the_installers_report_corrects_the_lock(lock, report, installed, missing):
    status = describe_packages(
        replace(needing(inferred=["six"], unknown=["odd"]), lock=lock), report
    )
    assert (status.installed, status.missing) == (installed, missing)


def test_an_image_that_was_not_asked_may_have_the_module():
    status = describe_packages(needing(unknown=["odd"], image="theirs"), None)
    assert status.missing == [f"{ODD}, unless the image has it{NAME_IT}"]


def test_a_module_that_a_declared_package_brings_is_not_missing():
    revision = needing(["large"], unknown=["six"])
    [six] = revision.packages.imports
    revision.packages.imports[:] = [six.model_copy(update={"distribution": "Six"})]
    assert describe_packages(replace(revision, lock=LOCK), None).missing == []


def stepped(found, status=None):
    observed = Observed(Source("a"), {"a": found}, status=status or SkillStatus())
    state, actions = step(State(), observed, 0)
    return describe(state, observed, actions, 0)


def test_a_report_outlives_its_pod():
    found = ObservedRevision(replace(needing(inferred=["six"]), lock=LOCK))
    report = InstallReport(failures={"six": "502"})
    with_pod = stepped(replace(found, install_report=report))
    assert stepped(found, with_pod).warnings == with_pod.warnings == [f"{SIX}. Cause: 502"]


@pytest.mark.parametrize(
    ("lock", "serves"), [(None, False), (LOCK, False), (Lock(failures={"six": "down"}), True)]
)
def test_a_script_skill_waits_for_a_pod_only_if_that_has_something_to_install(lock, serves):
    revision = replace(needing(inferred=["six"], shape="script"), lock=lock)
    assert bool(stepped(ObservedRevision(revision)).traffic) == serves
