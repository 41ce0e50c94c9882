"""Keeps the starter running, whose forks execute programs. Its code is `inside/starter.py`."""

import os
import socket
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from ... import inside
from ...log import log
from ...sandbox import process_tree
from ...sandbox.sandbox import Sandbox
from ..process import CallProcess, spawn
from .forks import Forks

# The package is loaded alone, since all that its parents import would be copied for each call.
_BOOTSTRAP = "import sys; sys.path.append(sys.argv[1]); import inside.starter as it; it.main()"


class Starter:
    """It starts with the second program, since one would not repay that, and again if lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._forks: Forks | None = None
        self._is_first = True

    def take(self, sandbox: Sandbox) -> CallProcess | None:
        """Returns a fork that waits for its program, or None if there is no starter to be had."""
        is_first, self._is_first = self._is_first, False
        if is_first or not process_tree.LINUX:
            return None
        with self._lock:
            for _ in range(2):
                try:
                    self._forks = self._forks or self._start(sandbox)
                    return self._forks.take()
                except OSError:
                    log("starter_lost")
                    self._forks = None
                    self._resources.close()
        return None

    def _start(self, sandbox: Sandbox) -> Forks:
        folder = str(Path(inside.__file__).parents[1])
        command = [*_own_python(), "-I", "-S", "-c", _BOOTSTRAP, folder]
        channel, child_end = socket.socketpair()
        self._resources.enter_context(channel)
        with child_end:
            process = spawn(command, dict(os.environ), Path("/"), sandbox, None, child_end, True)
        # It dies before its channel closes, which it would take for the runner's death.
        self._resources.enter_context(process)
        forks = Forks(channel)
        self._resources.callback(forks.close)
        return forks


def _own_python() -> list[str]:
    """Returns the command for the runner's Python, which in a user's image begins with a loader."""
    words = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]
    return [*map(os.fsdecode, words[: -len(sys.orig_argv)]), sys.executable]
