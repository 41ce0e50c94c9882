"""Scopes, confirmation, rate limits, the audit log and the off switch."""

import json
import subprocess

import httpx
import pytest

from tests.harness.cluster import ClusterSite
from tests.harness.commands import SKILLCTL
from tests.harness.composition import audit_lines
from tests.harness.site import refusal
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


def guide(scope, **more):
    front = json.dumps({"description": "A guide.", "scope": scope, **more})
    return {"SKILL.md": f"---\n{front}\n---\nRead notes.md.\n", "notes.md": "notes"}


@pytest.mark.cluster
def test_a_caller_sees_only_what_its_scope_admits(adopt):
    cluster, other = adopt(ClusterSite("team")), adopt(ClusterSite())
    for name, scope in (("own", "private"), ("ours", cluster.namespace), ("anyones", "public")):
        cluster.deploy(name, guide(scope))

    for headers, visible in [
        (cluster.headers, {"own", "ours", "anyones"}),
        (cluster.caller("member"), {"ours", "anyones"}),
        (other.caller("stranger"), {"anyones"}),
    ]:
        listed = cluster.http.get("/skills", headers=headers).json()["skills"]
        assert {skill["name"] for skill in listed} == visible
        for name in ("own", "ours", "anyones"):
            paths = (f"/skills/{name}{tail}" for tail in ("", "/health", "/files/notes.md"))
            statuses = {cluster.http.get(path, headers=headers).status_code for path in paths}
            assert statuses == {200 if name in visible else 404}
            kind = "not_callable" if name in visible else "not_found"
            assert refusal(cluster.call(name, {}, headers))[1] == kind


def test_revoked_access_ends(cluster):
    cluster.deploy("own", guide("private"))
    agent = cluster.caller("agent")
    grant = ["--clusterrole=skill-invoker", f"--serviceaccount={cluster.namespace}:agent"]
    cluster.kubectl("create", "rolebinding", "agent", *grant)
    wait_for(lambda: cluster.http.get("/skills/own", headers=agent).status_code == 200)

    cluster.kubectl("delete", "rolebinding", "agent")
    wait_for(lambda: cluster.http.get("/skills/own", headers=agent).status_code == 404, timeout=60)


def test_a_caller_over_its_rate_is_told_when_to_return(cluster):
    hasty = cluster.caller("hasty")
    replies = [cluster.http.get("/skills", headers=hasty) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert 1 <= int(replies[-1].headers["Retry-After"]) <= 10
    assert cluster.http.get("/skills").status_code == 200


def test_confirmation_the_off_switch_and_their_audit_lines(site, tmp_path):
    [share] = site.deploy("echo", echo(confirm=True, tags=["risky"]))["traffic"]
    prefix = tmp_path.name + str(id(site))

    def call(step, confirm="true"):
        headers = {"X-Request-Id": f"{prefix}-{step}", "X-Skill-Confirm": confirm}
        return site.call("echo", {"id": "private-input"}, headers)

    assert refusal(call(1, "false")) == (428, "confirmation_required")
    assert call(2).status_code == 200

    site.skillctl("disable", "--tag", "risky")
    wait_for(lambda: site.health("echo")["reason"] == "Disabled")
    site.put("echo", echo(confirm=True, tags=["risky", "synced"]))
    assert refusal(call(3)) == (403, "disabled")
    site.skillctl("enable", "echo")
    wait_for(lambda: site.health("echo")["serving"])

    lines = wait_for(lambda: len(found := audit_lines(site, prefix)) == 3 and found)
    assert [line["outcome"] for line in lines] == ["confirmation_required", "ok", "disabled"]
    assert lines[1]["caller"] and lines[1]["duration_ms"] > 0
    assert (lines[1]["skill"].split("/")[1], lines[1]["revision"]) == ("echo", share["revision"])
    assert "private-input" not in json.dumps(lines)


@pytest.mark.parametrize("header", [{"Host": "evil.example"}, {"Origin": "http://evil.example"}])
def test_serve_refuses_web_pages_of_other_origins(serve, header):
    for path in ("/v1/skills", "/control", "/healthz"):
        reply = httpx.get(serve.url + path, headers=header, trust_env=False)
        assert refusal(reply) == (403, "forbidden")


def test_serve_needs_a_token_beyond_loopback(tmp_path):
    command = [SKILLCTL, "serve", tmp_path, "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "needs --token" in done.stderr) == (2, True)
