"""The platform guide works as written, from an empty cluster to a canary that git pushes."""

import json
import secrets
from pathlib import Path

import pytest

from tests.harness import platform
from tests.harness.cluster import SKILL_LABEL, SYSTEM
from tests.harness.commands import ROOT, helm, kubectl, run, testbed
from tests.harness.guides import Guide

VARYING = (
    r"serves \d+ skills?",  # other tests may have left some
    r"(?<=Serving )\d\w+",  # the age
    r"\d+(?= 0\.0% | of 100 )",  # calls, since the test repeats them until the canary answers
    r"[\d.]+ m?s\b",
)


@pytest.fixture
def repository():
    """The URL of an empty repository that takes pushes."""
    folder = Path(testbed("argocd").strip()) / f"guide-{secrets.token_hex(4)}"
    run("git", "init", "--bare", "--initial-branch=main", folder)
    run("git", "config", "daemon.receivepack", "true", cwd=folder)
    return f"git://127.0.0.1/{folder.name}"


@pytest.fixture
def image():
    """Removes the operator, and gives the image that it ran."""
    values = platform.restore_later()
    platform.remove()
    yield values["image"]
    run(ROOT / "tests/cluster/storage.sh")
    if not helm("list", "--short", "-n", SYSTEM).strip():  # The guide failed before its install.
        platform.upgrade(json.dumps({"image": values["image"]}))
    kubectl("delete", "application/skills", "-n", "argocd", "--ignore-not-found")
    kubectl("delete", "configmaps", "-n", "default", "-l", f"{SKILL_LABEL}=greet")
    kubectl("delete", "skill/greet", "-n", "default", "--ignore-not-found")


# It leaves the default values, as the other test at this place does. Any later, it would wait for
# the kube-proxy that lags after the API server's absence.
@pytest.mark.disruptive
@pytest.mark.last(1)
@pytest.mark.timeout(600)
def test_from_install_to_a_promoted_and_an_aborted_canary(repository, image, tmp_path):
    clone = tmp_path / "team-skills"
    placeholders = {
        "registry.example.com/skill-operator": image["repository"],
        "image.tag=0.1.0": f"image.tag={image['tag']}",
        "https://git.example.com/platform/skills.git": repository,
        "../team-skills": clone,
    }
    guide = Guide("docs/guides/platform.md", tmp_path, placeholders=placeholders, varying=VARYING)

    guide.run("IMAGE=")
    guide.read("sh", "build -f operator/Dockerfile")  # The testbed has built it, without Docker.
    guide.run("helm install")
    guide.repeat("skillctl doctor")

    guide.run("init --gitops")
    guide.run("health-check.yaml")
    guide.repeat("kubectl get skill")

    guide.run("values-prod.yaml")
    guide.edit(clone / "greet/run.py", "Welcome back")
    guide.run("git push")
    guide.repeat("skillctl call", "skillctl status")
    guide.run("skillctl promote")

    guide.edit(clone / "greet/run.py", "You again")
    guide.run("git push")
    guide.repeat("skillctl status")
    guide.run("skillctl abort")
    guide.repeat("health.status")
    guide.run("git revert")
    guide.repeat("health.status")
    guide.finish()
