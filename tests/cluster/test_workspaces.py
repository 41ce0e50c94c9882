"""Workspaces on a cluster: who may use them, and what they outlast."""

import json

import obstore
import pytest

from skill_operator.storage.objects import BucketStore
from tests.harness import api, platform
from tests.harness.cluster import SYSTEM
from tests.harness.commands import kubectl
from tests.harness.s3 import LOGIN, s3_server
from tests.harness.site import body_of, refusal
from tests.harness.waiting import wait_for
from tests.harness.workspaces import GUIDE, SHELL, RemoteWorkspace


def test_only_its_caller_has_it_and_it_outlasts_a_pod(cluster):
    cluster.deploy("guide", GUIDE, SHELL | {"scope": "public"})
    workspace = RemoteWorkspace(cluster)
    workspace.bash("echo kept >note")

    other = cluster.caller("other")
    assert body_of(cluster.call("guide", {"command": "true"}, other))["exit_code"] == 0
    for reply in (
        *(cluster.http.request(m, workspace.url, headers=other) for m in ("GET", "DELETE")),
        *(cluster.http.request(m, workspace.at("note"), headers=other) for m in ("GET", "PUT")),
        workspace.call("guide", other, command="cat note"),
        workspace.call("guide", other | {"Prefer": "respond-async"}, command="cat note"),
    ):
        assert refusal(reply) == (404, "not_found")

    [pod] = cluster.children("pods", "guide")
    api.delete("pods", cluster.namespace)
    wait_for(lambda: pod["metadata"]["uid"] not in str(cluster.children("pods", "guide")))
    reply = workspace.bash("cat note; env")["stdout"]
    assert reply.startswith("kept\n") and workspace.id not in reply

    cluster.put("job", GUIDE, settings=SHELL | {"mode": "job"})
    cluster.wait_ready("job")
    assert workspace.bash("cp note copy", "job")["changed"] == ["copy"]
    api.delete(f"skillpolicy/{cluster.namespace}-shell")
    assert "shell: true" in cluster.wait_stalled("guide", "NotPermitted")["message"]
    wait_for(lambda: workspace.call("guide", command="true").status_code == 503)


@pytest.mark.disruptive
def test_in_a_bucket_it_outlasts_the_gateways_and_the_stores_absence(cluster, tmp_path):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bucket-login"}}
    api.apply(secret | {"stringData": LOGIN}, SYSTEM)
    with s3_server(tmp_path) as s3:
        storage = {"claim": "", "url": s3.url, "credentialsSecret": "bucket-login"}
        with platform.reconfigured(storage=storage | {"options": {"endpoint": s3.endpoint}}):
            cluster.deploy("guide", GUIDE, SHELL)
            workspace = RemoteWorkspace(cluster, {"note": "first\n"})
            workspace.bash("echo second >>note; head -c 9000000 /dev/urandom >big")
            before = workspace.listing()
            assert "bucket-login" not in json.dumps(cluster.children("pods", "guide"))

            kubectl("rollout", "restart", "deployment/skill-gateway", "-n", SYSTEM)
            platform.wait_healthy()
            platform.wait_replaced()
            cluster.reconnect()
            assert workspace.bash("cat note")["stdout"] == "first\nsecond\n"

            bucket = BucketStore(s3.url, s3.options)._backend
            assert [key for key in obstore.list(bucket).collect() if workspace.id in key["path"]]
            with s3.refusing():
                for reply in (workspace.call("guide", command="rm *"), workspace.put("note", "x")):
                    assert refusal(reply) == (503, "storage_failed")
                assert cluster.output("guide", {"command": "echo up"})["stdout"] == "up\n"
            assert workspace.listing() == before
            assert cluster.http.delete(workspace.url).status_code == 204
            assert obstore.list(bucket, "workspaces").collect() == []
