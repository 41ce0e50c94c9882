"""Without Landlock, skills run only where someone has accepted that."""

import os
import pty
import subprocess
import sys
from io import FileIO

import pytest

from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.contract.definition import Contract
from skill_operator.contract.settings import Settings
from skill_operator.controller.resources.pod import pod_template
from skill_operator.policy.grants import ceiling_for
from tests.harness.commands import ROOT, SKILLCTL

SKILL = ROOT / "tests/inputs/script"
RUN = ("run", SKILL, "scripts/convert.py", "3", "--unit", "ft")
# Runs a command under a filter that answers `landlock_create_ruleset` as an old kernel does.
OLD_KERNEL = """
import os, struct, sys
from skill_operator.runner.sandbox import kernel, seccomp
if kernel.SUPPORTED:
    kernel.syscall("prctl", 38, 1, 0, 0, 0)
    steps = (0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)
    seccomp.install(b"".join(struct.pack("=HBBI", *step) for step in steps), False)
os.execv(sys.argv[1], sys.argv[1:])
"""
LISTENER_TAKEN = """
import subprocess, sys
from skill_operator.runner.sandbox import kernel, seccomp
kernel.syscall("prctl", 38, 1, 0, 0, 0)
listeners = seccomp.install(seccomp.ALLOW_ALL, True)
sys.exit(subprocess.call(sys.argv[1:]))
"""


@pytest.fixture
def skillctl(tmp_path):
    def skillctl(*words, typed=None):
        """Returns the exit status, stdout and stderr. With `typed`, it runs in a terminal."""
        command = [sys.executable, "-c", OLD_KERNEL, SKILLCTL, *words]
        env = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
        if typed is None:
            done = subprocess.run(command, env=env, input=b"y\n", capture_output=True, timeout=60)
            return done.returncode, done.stdout.decode(), done.stderr.decode()
        near, far = pty.openpty()
        with FileIO(near, "r+") as keyboard, FileIO(far, "r+") as tty:
            keyboard.write(typed)
            done = subprocess.run(command, env=env, stdin=tty, stderr=tty, stdout=subprocess.PIPE)
            return done.returncode, done.stdout.decode(), keyboard.read(4096).decode()

    return skillctl


@pytest.mark.parametrize("words", [RUN, ("test", SKILL), ("mcp", SKILL), ("serve", SKILL)])
def test_with_no_terminal_a_command_needs_the_option(skillctl, words):
    status, printed, said = skillctl(*words)
    assert (status, printed) == (2, "")
    assert "no Landlock" in said and "pass --unconfined" in said


def test_a_seccomp_listener_that_is_taken_needs_the_option_too(tmp_path):
    env = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    command = [sys.executable, "-c", LISTENER_TAKEN, SKILLCTL, *RUN]
    done = subprocess.run(command, env=env, input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert "calls share /dev/shm" in done.stderr


def test_only_a_yes_in_a_terminal_is_remembered(skillctl):
    assert "0.9144 m" in skillctl(*RUN, "--unconfined")[1]
    assert skillctl(*RUN, typed=b"n\n")[0] == 2
    assert skillctl("test", SKILL, typed=b"y\n")[0] == 0
    assert "0.9144 m" in skillctl(*RUN)[1]


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize(
    ("is_new", "accepted", "told"), [(True, False, False), (True, True, True), (False, False, True)]
)
def test_a_pod_is_told_to_serve_by_the_chart_or_its_revisions_age(once, is_new, accepted, told):
    contract = Contract(name="a", description="", shape="typed", document="skill.md")
    revision = Revision("team", "a", "a-1", "1", contract, Settings(), "", needs_landlock=is_new)
    platform = Platform(namespace="system", pod="pod", image="image", allow_unconfined=accepted)
    [runner] = pod_template(revision, platform, b"key", ceiling_for("team"), once=once)["spec"][
        "containers"
    ]
    assert ("--allow-unconfined" in runner["command"]) == told
