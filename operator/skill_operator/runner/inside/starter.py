"""The starter: a small parent, each of whose forks executes the program of one call.

It runs on the runner's own Python, and never runs a skill's code. A fork of it is far cheaper than
one of the runner, and inherits a system-call filter that the kernel has compiled already.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os

from .forking import enter_call, fork_on_demand


def main() -> None:
    os.set_inheritable(3, False)
    control = fork_on_demand(_socket.socket(fileno=3))
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores them, and programs must not
        _signal.signal(number, _signal.SIG_DFL)
    cwd, command, environment = enter_call(control)
    try:
        os.chdir(cwd)
        os.execve(command[0], command, environment)
    except (OSError, ValueError) as error:
        os.write(2, f"cannot start {command[0]}: {error}\n".encode(errors="replace"))
    os._exit(127)
