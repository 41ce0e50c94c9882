"""Starts real runners, and talks to them over HTTP as the gateway does."""

import dataclasses
import hashlib
import http.client
import io
import json
import os
import subprocess
import sys
import tarfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from skill_operator import runner as package
from skill_operator.runner.config import Config
from skill_operator.runner.network.rules import PeerRule, Rules

TOKEN = "the-gateway"
FOLDER = Path(package.__file__).parent
DEFAULTS = Config(
    shape="typed",
    entrypoint="run.py",
    scripts=[],
    python=sys._base_executable,  # with no access to this checkout
    timeout_seconds=60,
    memory_bytes=256 << 20,
    slots=4,
    exclusive=False,
    network=False,
    write=False,
    delete=False,
    readable=[],
    writable=[],
    workdir=None,
    env={},
    secrets={},
    programs=[],
)
# Starts the runner as on a kernel with an older Landlock.
OLDER_KERNEL = """
import sys
sys.path.append({parent!r})
from runner.sandbox import landlock
abi = min(landlock.abi(), {abi})
landlock.abi = lambda: abi
from runner.main import main
main()
"""


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


class Runner:
    def __init__(self, folder, files, flags, abi, config):
        self.scratch, self.revision = folder / "scratch", folder / "revision"
        self.revision.mkdir(parents=True)
        (self.revision / "runner.json").write_text(json.dumps(dataclasses.asdict(config)))
        with tarfile.open(self.revision / "bundle.tar.gz", "w:gz") as bundle:
            for name, text in files.items():
                member, content = tarfile.TarInfo(name), textwrap.dedent(text).encode()
                member.size = len(content)
                bundle.addfile(member, io.BytesIO(content))
        program = [FOLDER / "__main__.py"]
        if abi is not None:
            program = ["-c", OLDER_KERNEL.format(parent=str(FOLDER.parent), abi=abi)]
        self.process = subprocess.Popen(
            [
                *(sys.executable, "-I", "-S", *program, "--port", "0", *flags),
                *("--revision", self.revision, "--scratch", self.scratch),
                *("--token-hash", hashlib.sha256(TOKEN.encode()).hexdigest()),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"FROM_OUTSIDE": "yes"},
        )
        try:
            self.port = json.loads(self.process.stdout.readline())["port"]
        except ValueError:  # The runner has exited instead of listening.
            self.process.communicate(timeout=30)
            raise
        self.connections = []

    def send(self, path, value=None, headers=None, method="POST"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        self.connections.append(connection)
        headers = {"Authorization": f"Bearer {TOKEN}"} | (headers or {})
        connection.request(method, path, None if value is None else json.dumps(value), headers)
        return connection

    def request(self, path, value=None, headers=None, method="POST"):
        connection = self.send(path, value, headers, method)
        response = connection.getresponse()
        lines = [json.loads(line) for line in response.read().splitlines()]
        connection.close()
        return response.status, lines

    def check(self):
        return self.request("/check", method="GET")[1][0]

    def call(self, value=None, headers=None):
        status, lines = self.request("/call", {} if value is None else value, headers)
        assert status == 200, lines
        return lines[-1]

    def output(self, value=None, headers=None):
        result = self.call(value, headers)
        assert "output" in result, result
        return result["output"]

    def error(self, value=None):
        result = self.call(value)
        assert "error" in result, result
        return result["error"]

    def begin(self, value=None):
        """Starts a call. Returns its connection, its reply and the data of its first event."""
        connection = self.send("/call", value or {}, {"X-Skill-Progress": "1"})
        response = connection.getresponse()
        first = json.loads(response.readline())
        assert "event" in first, first
        return connection, response, first["data"]

    def stop(self):
        """Returns the runner's log."""
        if self.process.stdout.closed:
            return ""
        for connection in self.connections:
            connection.close()
        if "--local" not in self.process.args:
            self.process.kill()
        return self.process.communicate(timeout=30)[0].decode()


@pytest.fixture
def start(tmp_path):
    runners = []

    def start(files, *, flags=("--local",), abi=None, ports=(), **settings):
        """With `network`, calls may dial `ports` of 127.0.0.1."""
        peers = [PeerRule([port], "127.0.0.1/32") for port in ports]
        rules = Rules("default/skill", "skill-1", peers=peers, policy_peers=peers)
        if settings.get("network"):
            flags = [*flags, f"--network={rules.to_json()}"]
        files = {"run.py": files} if isinstance(files, str) else files
        config = dataclasses.replace(DEFAULTS, **settings)
        runners.append(Runner(tmp_path / f"r{len(runners)}", files, flags, abi, config))
        return runners[-1]

    yield start
    for runner in runners:
        runner.stop()


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def background():
    with ThreadPoolExecutor(32) as pool:
        yield pool.submit


@pytest.fixture
def gone():
    def gone(pid):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
        return False

    return gone
