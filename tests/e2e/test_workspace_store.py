"""The store under `serve`: it outlasts a restart, may fill up, and takes no memory for a file."""

import hashlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.harness.serve import ServeSite
from tests.harness.site import body_of, refusal
from tests.harness.workspaces import GUIDE, SHELL, RemoteWorkspace

MB = 10**6


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", folder]).returncode:
        pytest.skip("needs the right to mount")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_store_keeps_the_last_state_through_a_restart(small_disk, adopt, tmp_path):
    def start(log):
        env = {"XDG_STATE_HOME": str(small_disk)}
        return adopt(ServeSite(tmp_path / "skills", tmp_path / log, env=env))

    site = start("first.log")
    site.deploy("guide", GUIDE, SHELL)
    workspace = RemoteWorkspace(site, {"note": "kept"})
    reply = workspace.call("guide", command="rm note; head -c 9000000 /dev/urandom >big")
    assert refusal(reply) == (502, "not_saved")
    assert "the store is full" in reply.text and not reply.json()["retryable"]
    assert refusal(workspace.put("note", os.urandom(9 * MB))) == (503, "storage_failed")
    # What they left behind would leave no room for this.
    workspace.bash("head -c 5000000 /dev/urandom >fits")

    site.process.kill()
    workspace.site = start("second.log")
    assert (list(workspace.listing()), workspace.get("note")) == (["fits", "note"], b"kept")


def test_500_mb_go_up_through_two_skills_and_down_in_little_memory(serve):
    def memory(field):
        status = Path(f"/proc/{serve.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 2**10

    sent, block = hashlib.sha256(), os.urandom(MB)

    def blocks():
        for number in range(500):
            chunk = b"%06d" % number + block[6:]
            sent.update(chunk)
            yield chunk

    serve.provide({"first": GUIDE, "second": GUIDE}, settings=SHELL | {"timeoutSeconds": 120})
    workspace, before = RemoteWorkspace(serve), memory("VmRSS")
    body_of(workspace.put("in", blocks()))
    workspace.bash("mv in middle; printf 1 >>middle", "first")
    workspace.bash("mv middle out; printf 2 >>out", "second")
    sent.update(b"12")
    received = hashlib.sha256()
    with serve.http.stream("GET", workspace.at("out")) as reply:
        for chunk in reply.iter_raw():
            received.update(chunk)
    assert received.digest() == sent.digest()
    assert memory("VmHWM") - before < 50 * 2**20
    serve.http.delete(workspace.url)
