"""Holds, canaries and `disable` outlive the Skill, and no command breaks a working skill."""

import contextlib
import json
import re
import subprocess

import pytest
from typer.testing import CliRunner

from skill_operator.cli.clients import waiting
from skill_operator.cli.main import app
from tests.harness import platform
from tests.harness.commands import ROOT, SKILLCTL, testbed
from tests.harness.load import load
from tests.harness.site import refusal
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

CANARY = {"enabled": True, "traffic_percent": 5, "hash_field": "caller"}
ONE = {"max": 1}
PODS = [{"resources": ["pods"], "verbs": ["get"]}]


def guide(edition, **settings):
    """A skill with no pod, which keeps these tests quick."""
    keys = {"description": f"Edition {edition}.", **settings}
    lines = "\n".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())
    return {"SKILL.md": f"---\n{lines}\n---\n"}


def outcomes(cluster):
    found = {}
    for skill in cluster.get("skills")["items"]:
        status = skill["status"]
        split = [(share["revision"], share["percent"]) for share in status.get("traffic", [])]
        found[skill["metadata"]["name"]] = (
            split,
            [c["reason"] for c in status.get("conditions", [])],
        )
    return found


def wait_outcomes(cluster, expected):
    def same():
        assert outcomes(cluster) == expected
        return True

    wait_for(same)


def documented_backup(cluster):
    page = (ROOT / "docs/platform/backup.md").read_text("utf-8")
    commands = re.findall(r"(?m)^kubectl get (.*) -A -o json >", page)
    return [cluster.kubectl("get", *command.split(), "-o", "json") for command in commands]


def test_a_deletion_and_a_restore_change_nothing(cluster):
    names = ["aborted", "withdrawn", "running", "rolled-back", "disabled"]
    for name in names:
        cluster.put(name, guide(1))
    for name in names:
        cluster.wait_ready(name)
    for name in names[:3]:
        cluster.deploy(name, guide(2, canary=CANARY))
    cluster.skillctl("abort", "aborted")
    cluster.put("withdrawn", guide(2))
    cluster.deploy("rolled-back", guide(2))
    cluster.skillctl("rollback", "rolled-back")
    cluster.skillctl("disable", "disabled")
    cluster.wait_stalled("withdrawn", "Withdrawn")
    before = wait_for(lambda: "Routing" not in str(found := outcomes(cluster)) and found)
    config_maps, objects = documented_backup(cluster)

    cluster.kubectl("delete", "skills", "--all")
    wait_outcomes(cluster, before)

    cluster.kubectl("delete", "configmaps,skills", "--all")
    wait_outcomes(cluster, {})
    cluster.kubectl("create", "-f", "-", stdin=config_maps)
    wait_outcomes(cluster, before)

    cluster.kubectl("delete", "configmaps,skills,skillrevisions,skillrecords", "--all")
    wait_outcomes(cluster, {})
    cluster.kubectl("create", "-f", "-", stdin=config_maps)
    assert len(cluster.wait_ready("aborted")["traffic"]) == 1
    assert "canary was skipped" in cluster.get("skill/aborted")["status"]["warnings"][0]
    with contextlib.suppress(AssertionError):  # for each object that exists, which it skips
        cluster.kubectl("create", "-f", "-", stdin=objects)
    wait_outcomes(cluster, before)
    wait_for(lambda: len(cluster.get("skillrecords")["items"]) == len(names))
    assert refusal(cluster.http.get("/skills/disabled")) == (403, "disabled")

    cluster.kubectl("delete", "skillrevision", before["aborted"][0][0][0])
    assert cluster.wait_stalled("aborted", "RevisionLost")["traffic"] == []


def test_pods_and_rights_go_at_once_and_kept_code_returns_under_todays_rules(cluster):
    rights = {"permissions": {"kubernetes": PODS}, "scaling": ONE}
    cluster.grant(kubernetes=PODS)
    cluster.deploy("echo", echo(1, scope="public", **rights))
    cluster.deploy("echo", echo(2, scaling=ONE))
    cluster.skillctl("rollback", "echo")
    with pytest.raises(AssertionError, match="echo still exists"):
        cluster.skillctl("forget", "echo")

    def remove():
        cluster.kubectl("delete", "configmap/echo", "skill/echo")
        wait_for(lambda: not cluster.children("skills,deployments,roles,rolebindings", "echo"))

    remove()
    cluster.grant()
    cluster.put("echo", echo(2, scaling=ONE))
    assert cluster.wait_stalled("echo", "RolledBack")["traffic"] == []
    cluster.grant(kubernetes=PODS)
    wait_for(lambda: cluster.health("echo")["traffic"])
    assert cluster.output("echo", {"id": "a"})["edition"] == 1
    assert cluster.call("echo", {"id": "a"}, cluster.caller("stranger")).status_code == 404

    remove()
    cluster.skillctl("forget", "echo")
    assert cluster.children("skillrevisions,skillrecords", "echo") == []
    cluster.deploy("echo", echo(2, scaling=ONE))
    assert cluster.output("echo", {"id": "a"})["edition"] == 2


def set_quota(cluster, pods):
    cluster.apply("v1", "ResourceQuota", "pods", spec={"hard": {"pods": str(pods)}})
    wait_for(lambda: cluster.get("resourcequota/pods")["status"].get("hard") == {"pods": str(pods)})


def test_promote_and_rollback_under_a_full_quota(cluster):
    cluster.deploy("echo", echo(1, scaling=ONE))
    cluster.deploy("echo", echo(2, scaling=ONE))
    traffic = cluster.deploy("echo", echo(3, canary=CANARY, scaling=ONE))["traffic"]
    set_quota(cluster, 1)
    cluster.kubectl("delete", "pods", "-l", f"skill-operator.dev/revision={traffic[1]['revision']}")
    cluster.wait_stalled("echo", "PodsFailing")
    with load(cluster, "echo", connections=4, rate=8) as calls:
        with pytest.raises(AssertionError, match=r"has no running pod.*exceeded quota"):
            cluster.skillctl("promote", "echo")
        cluster.skillctl("abort", "echo")
        command = [SKILLCTL, "rollback", "echo", "-n", cluster.namespace]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "There is no room for" in done.stderr
    assert (calls.failures, cluster.output("echo", {"id": "a"})["edition"]) == ([], 1)

    set_quota(cluster, 0)
    cluster.kubectl("delete", "pods", "--all", "--wait=false")
    wait_for(lambda: cluster.condition("echo", "Serving")["reason"] == "PodsFailing")
    wait_for(lambda: cluster.http.get("/skills/echo/health").status_code == 503)


def test_refused_settings_still_disable(cluster):
    cluster.deploy("guide", guide(1))
    settings = 'skill-operator.dev/settings={"enabled": false, "timeoutSecs": 3}'
    cluster.kubectl("annotate", "configmap/guide", settings)
    cluster.wait_stalled("guide", "InvalidSource")
    assert refusal(cluster.http.get("/skills/guide")) == (403, "disabled")


@pytest.mark.disruptive
def test_disable_names_the_gateway_that_has_not_applied_it(cluster, monkeypatch):
    # The command runs in this process, so that the test can shorten its wait.
    monkeypatch.setattr(waiting, "FORGOTTEN_SECONDS", 4)
    cluster.deploy("guide", guide(1))
    frozen = platform.pods("gateway")[0]
    testbed("ctr", "tasks", "pause", platform.container(frozen))
    try:
        done = CliRunner().invoke(app, ["disable", "guide", "-n", cluster.namespace])
    finally:
        testbed("ctr", "tasks", "resume", platform.container(frozen))
    assert done.exit_code == 1
    assert f"as before: {frozen['metadata']['name']}." in done.stderr
    cluster.skillctl("disable", "guide")
    platform.wait_healthy()
