"""The program that `skillctl doctor` sends to a pod runs, and its output is understood."""

import socket
import sys

from skill_operator.cli.commands.doctor.probe import ProbeResult, probe_command
from skill_operator.runner.sandbox import landlock
from skill_operator.runner.sandbox.support import unenforced
from tests.harness.commands import run


def test_the_probe_reports_a_refused_connection_and_this_sandbox():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        output = run(*probe_command(sys.executable, *unused.getsockname()))
    assert ProbeResult.parse(output) == ProbeResult(True, unenforced(), bool(landlock.abi()))
