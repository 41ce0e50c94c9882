"""Skills from a real registry: swaps, faults, signatures and history."""

import io
import json
import os
import re
import tarfile
import zipfile

import pytest

from tests.harness import platform
from tests.harness.cluster import API_VERSION
from tests.harness.commands import kubectl, node_folder
from tests.harness.load import load
from tests.harness.registry import LOGIN_PORT, PLAIN_PORT, Registry, commit_all, sha256
from tests.harness.site import refusal
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

CANARY = {"enabled": True, "trafficPercent": 50, "hashField": "id"}
NOTES = {"SKILL.md": "---\nname: notes\ndescription: Takes notes.\n---\nWrite it down.\n"}


def point(site, name, reference, **settings):
    site.apply(API_VERSION, "Skill", name, spec={"source": {"oci": reference}, **settings})


def wait_editions(site, *wanted):
    def editions():
        return {site.output("echo", {"id": str(key)})["edition"] for key in range(16)}

    wait_for(lambda: editions() == set(wanted))


def wait_cause(site, name, reason, words):
    def stalled():
        health = site.health(name)
        assert health.get("reason") == reason and words in health["message"], health
        return True

    wait_for(stalled)


def history(site, name):
    return {each["version"]: each for each in json.loads(site.skillctl("history", name, "--json"))}


def wait_stored(registry, rest):
    layer = registry.manifest(rest)["layers"][0]["digest"].replace(":", "-")
    wait_for((node_folder() / "storage/bundles/v1" / layer / "entry").exists)


def test_swap_canary_rollback_and_who_did_it(cluster, adopt, tmp_path):
    registry = adopt(Registry(tmp_path / "registry", port=LOGIN_PORT, login=True))
    registry.log_in()
    digests = [registry.oras_push(f"team/echo:{n}", echo(n, version=f"1.{n}.0")) for n in (1, 2, 3)]
    cluster.grant(sources=[f"{registry.host}/team/*"])
    point(cluster, "echo", registry.reference("team/echo:1"))
    cluster.wait_ready("echo")
    with load(cluster, "echo", connections=4, rate=8) as calls:
        point(cluster, "echo", registry.reference(f"team/echo@{digests[1]}"))
        wait_editions(cluster, 2)
        point(cluster, "echo", registry.reference("team/echo:3"), canary=CANARY)
        wait_editions(cluster, 2, 3)
        cluster.skillctl("promote", "echo")
        wait_editions(cluster, 3)
        command = {"id": "1", "verb": "rollback", "by": "the night shift"}
        command["revision"] = history(cluster, "echo")["1.2.0"]["name"]
        annotation = f"skill-operator.dev/command={json.dumps(command)}"
        annotate = "annotate", "skill/echo", "--overwrite", annotation
        with pytest.raises(AssertionError, match="must be your own user name"):
            cluster.kubectl(*annotate, "skill-operator.dev/commanded-by=someone-else")
        cluster.kubectl(*annotate)
        wait_editions(cluster, 2)
    assert calls.failures == []

    me = json.loads(kubectl("auth", "whoami", "-o", "json"))["status"]["userInfo"]["username"]
    third, claimed = history(cluster, "echo")["1.3.0"], {"value": command["by"], "verified": False}
    assert [(act["verb"], act["by"]) for act in third["acts"]] == [
        ("promoted", {"value": me, "verified": True}),
        ("rolled back", claimed),
    ]
    assert (third["source"], third["digest"]) == (registry.reference("team/echo:3"), digests[2])
    assert cluster.namespace in third["policies"]
    assert "by the night shift (unverified)" in cluster.skillctl("history", "echo")


def test_faults_show_in_status_and_the_old_revision_serves(cluster, registry):
    registry.oras_push("echo:good", echo(1))
    point(cluster, "echo", registry.reference("echo:good"))
    wait_cause(cluster, "echo", "NotPermitted", f"sources: {registry.host}/echo")
    assert "skill-operator" not in registry.log(), "a registry that is not granted was contacted"
    cluster.grant(sources=[registry.host])
    cluster.wait_ready("echo")

    escape = io.BytesIO()
    with tarfile.open(fileobj=escape, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../run.py"))
    registry.oras_push_layer("echo:escape", escape.getvalue())
    registry.oras_push_layer("echo:rubbish", b"not gzip")
    registry.oras_push("echo:syntax", echo(2) | {"run.py": "def broken(:\n"})
    registry.oras_push("echo:helper", echo(2) | {"helper.py": "def broken(:\n"})
    registry.oras_push("echo:damaged", echo(2))
    layer = registry.blob_file(registry.manifest("echo:damaged")["layers"][0]["digest"])
    layer.write_bytes(layer.read_bytes()[::-1])
    for rest, reason, words in [
        (":escape", "InvalidSource", "is unsafe"),
        (":rubbish", "InvalidSource", "not a readable tar.gz"),
        (":syntax", "InvalidSource", "run.py:1:"),
        (":helper", "CheckFailed", "helper.py:1:"),
        (":damaged", "PullFailed", "does not match its digest"),
        (f"@sha256:{'0' * 64}", "SourceMissing", "is not in the registry"),
        ("", "InvalidSource", "needs a tag or a digest"),
        (":later", "SourceMissing", "echo:later is not in the registry"),
    ]:
        point(cluster, "echo", registry.reference(f"echo{rest}"))
        wait_cause(cluster, "echo", reason, words)
        assert cluster.output("echo", {"id": "a"})["edition"] == 1
    registry.oras_push("echo:later", echo(3))
    wait_editions(cluster, 3)
    cluster.put("typo", echo(), settings={"source": registry.reference("echo:good")})
    wait_cause(cluster, "typo", "InvalidSource", "a reference belongs under `oci`")

    cluster.grant()
    wait_for(lambda: refusal(cluster.call("echo", {"id": "a"})) == (503, "unavailable"))


def test_only_what_a_listed_key_signed_runs(cluster, registry):
    (old, old_public), (new, new_public) = registry.key_pair("old"), registry.key_pair("new")

    def trust(*files):
        keys = [f"{file.stem} key\n{file.read_text()}" for file in files]
        cluster.grant(sources=[registry.host], signers=keys)

    files = echo(1) | {"run.py": "if False:\n    import yaml\n" + echo(1)["run.py"]}
    commit = commit_all(folder := registry.folder_of("echo", files))
    registry.skillctl("push", folder, registry.reference("echo"), "--key", old)
    first = registry.oras("resolve", f"{registry.host}/echo:1.0.0")
    trust(old_public)
    cluster.put("mapped", echo())
    cluster.apply(API_VERSION, "Skill", "inline", spec={"source": {"files": echo()}})
    point(cluster, "echo", registry.reference("echo:1.0.0"), timeoutSeconds=9, scope="public")
    for name in ("mapped", "inline"):
        wait_cause(cluster, name, "NotPermitted", "only a signed skill from a registry")
    cluster.wait_ready("echo")
    [pod] = cluster.children("pods", "echo")
    assert not pod["spec"].get("initContainers"), "a package was inferred"
    shown = history(cluster, "echo")["1.0.0"]
    assert shown["commit"] == {"value": commit, "verified": True}
    assert re.fullmatch(r"old key \(key \w{16}\)", *shown["signers"])

    registry.oras_push("echo:unsigned", echo(2))
    registry.sign(f"echo@{registry.oras_push('echo:other', echo(3))}", new)
    altered = registry.oras_push("echo:altered", echo(4))
    registry.oras(
        "tag", f"{registry.host}/echo:{first.replace(':', '-')}", altered.replace(":", "-")
    )
    for tag, settings, words in [
        ("unsigned", {}, "is not signed"),
        ("other", {}, "is signed, but not by old key"),
        ("altered", {}, f"{altered} is not signed"),
        ("1.0.0", {"env": {"PYTHONPATH": "/tmp"}, "entrypoint": "x"}, "may set entrypoint, env"),
    ]:
        point(cluster, "echo", registry.reference(f"echo:{tag}"), **settings)
        wait_cause(cluster, "echo", "NotPermitted", words)
        assert cluster.output("echo", {"id": "a"})["edition"] == 1
    point(cluster, "echo", registry.reference("echo:1.0.0"), timeoutSeconds=9)
    cluster.wait_ready("echo")

    with load(cluster, "echo", connections=4, rate=16) as calls:
        registry.sign(f"echo@{first}", new, "--new-bundle-format=false")
        trust(new_public)
        wait_for(lambda: len(history(cluster, "echo")["1.0.0"]["signers"]) == 2)
    assert calls.failures == []
    [origin] = cluster.http.get("/skills/echo/trust").json()["origins"]
    assert [signer[:7] for signer in origin["signers"]] == ["old key", "new key"]
    registry.stop()
    trust()
    wait_for(lambda: refusal(cluster.call("echo", {"id": "a"})) == (503, "unavailable"))
    trust(old_public)
    assert cluster.wait_output("echo", {"id": "a"}, despite=(503, "unavailable"))["edition"] == 1


def test_a_job_and_an_image_with_no_python_get_their_bundles(cluster, adopt, tmp_path):
    registry = adopt(Registry(tmp_path / "registry", port=PLAIN_PORT, tls=False))
    image, script = "localhost/busybox:testbed", "#!/bin/sh\r\necho '{\"ran\": true}'\r\n"
    manifest = typed("", outputs={"ran": "boolean"}, image=image, mode="job")["skill.yaml"]
    registry.oras_push("job:1", {"skill.yaml": manifest, "run.sh": script})
    cluster.grant(sources=[registry.host], images=[image])
    point(cluster, "job", registry.reference("job:1"))
    cluster.wait_ready("job")
    assert cluster.run(cluster.submit("job", {}))["output"] == {"ran": True}
    [egress] = wait_for(lambda: cluster.children("networkpolicies", "job"))[0]["spec"]["egress"]
    assert {port["port"] for port in egress["ports"]} == {53}


def peak_memory(pod):
    read = "exec", pod["metadata"]["name"], "-n", pod["metadata"]["namespace"], "--"
    return int(re.search(r"VmHWM:\s+(\d+)", kubectl(*read, "cat", "/proc/1/status"))[1]) * 2**10


@pytest.mark.disruptive
def test_a_large_skill_outlives_its_registry_and_ignores_a_moved_tag(cluster, registry):
    data = os.urandom(255 * 2**20)
    script = "import hashlib, os\nhere = os.path.dirname(__file__)\n"
    script += "print(hashlib.file_digest(open(here + '/data.bin', 'rb'), 'sha256').hexdigest())\n"
    registry.push("large:1", NOTES | {"data.bin": data, "sum.py": script})
    registry.oras_push("notes:latest", NOTES | {"more.txt": "first"})
    cluster.grant(sources=[registry.host])
    point(cluster, "large", registry.reference("large:1"), scaling={"min": 1})
    point(cluster, "notes", registry.reference("notes:latest"))
    for name, rest in (("large", "large:1"), ("notes", "notes:latest")):
        cluster.wait_ready(name)
        wait_stored(registry, rest)
    stored = cluster.kubectl("get", "skillrevisions,configmaps", "-o", "json")
    assert len(stored) < 100_000
    assert peak_memory(platform.leader()) < len(data)

    registry.oras_push("notes:latest", NOTES | {"more.txt": "moved"})
    before = cluster.health("notes")["traffic"]
    point(cluster, "notes", registry.reference("notes:latest"), timeoutSeconds=7)
    cluster.wait_ready("notes", unlike={share["revision"] for share in before})
    assert cluster.http.get("/skills/notes/files/more.txt").text == "first"

    registry.stop()
    kubectl("delete", "pods", "-n", "skill-system", "-l", "app.kubernetes.io/name=skill-operator")
    platform.wait_healthy()
    cluster.reconnect()
    cluster.kubectl("delete", "pods", "--all")
    point(cluster, "notes", registry.reference("notes:latest"), timeoutSeconds=7, tags=["later"])
    wait_for(lambda: cluster.catalog()["notes"]["tags"] == ["later"])
    cluster.wait_ready("notes")
    assert cluster.output("large", {"script": "sum.py"})["stdout"].strip() == sha256(data)
    assert cluster.http.get("/skills/notes/files/more.txt").text == "first"
    assert cluster.http.get("/skills/large").json()["files"] == ["SKILL.md", "data.bin", "sum.py"]
    assert sha256(cluster.http.get("/skills/large/files/data.bin").content) == sha256(data)
    entries = cluster.http.get(f"{cluster.url}/.well-known/agent-skills/index.json").json()[
        "skills"
    ]
    [entry] = [
        each for each in entries if f"{cluster.namespace}" in each["url"] and "large" in each["url"]
    ]
    packed = cluster.http.get(cluster.url + entry["url"]).content
    assert f"sha256:{sha256(packed)}" == entry["digest"]
    assert zipfile.ZipFile(io.BytesIO(packed)).getinfo("data.bin").file_size == len(data)
    assert max(map(peak_memory, platform.pods("gateway"))) < len(data)
