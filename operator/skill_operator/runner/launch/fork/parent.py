"""Starts a warm parent for one Python file, and hands out its forks.

The parent's own code is `inside/parent.py`.
"""

import os
import threading
from contextlib import ExitStack

from ... import inside
from ...errors import Problem
from ...log import log
from ...sandbox import process_tree
from ..ahead.forks import Forks
from ..context import LaunchContext
from ..process import CallProcess
from ..resident import Resident

_ALL = -1
_SPARE_BYTES = 2 << 20  # what the waiting fork does not share with its parent


class WarmParent:
    """One thread calls `load`. Any may take forks once `settled` is set, or stop the parent."""

    def __init__(
        self, context: LaunchContext, python: str, file: str, secrets: dict[str, str], script: bool
    ) -> None:
        # A library may read a Secret as it is imported, so a rotation needs a new parent.
        self.secrets = secrets
        self.settled = threading.Event()
        self.problems: list[Problem] = []  # found in the file's syntax and imports
        self.difference: str | None = None  # set if no fork can stand in for a fresh process
        self.bytes = context.config.memory_bytes  # the most that it holds
        self._context, self._is_script = context, script
        self._command = inside.command(python, "parent", file)
        self._file = os.path.relpath(file, context.skill)
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._process: CallProcess | None = None
        self._forks: Forks | None = None
        self._is_stopped = False

    def load(self) -> None:
        """Loads the imports, up to the first whose effects a fork would share or lack."""
        try:
            with self._lock:
                parent = self._start(_ALL)
                if parent.difference and not parent.problems and parent.safe_imports is not None:
                    log("importing_in_calls", file=self._file, reason=parent.difference[:200])
                    self._close()
                    parent = self._start(parent.safe_imports)
                self._settle(parent)
        except OSError as error:
            self.problems = [Problem(f"Python could not start: {error}")]
        finally:
            if not self._forks:
                self.stop()
            self.settled.set()

    def _start(self, most_imports: int) -> Resident:
        context, config = self._context, self._context.config
        arguments = ["script" if self._is_script else "typed", str(most_imports)]
        if self._is_script:  # An entrypoint's imports may load a model from a volume once.
            arguments += [*config.readable, *config.writable]
        command, sockets = self._command + arguments, context.sockets(None)
        parent = Resident(
            context,
            command,
            self.secrets,
            self._resources,
            sockets,
            forks_calls=True,
            in_workdir=not self._is_script,
        )
        self._process = parent.process
        if self._is_stopped:
            parent.process.kill()
        parent.wait_for_report()
        return parent

    def _settle(self, parent: Resident) -> None:
        parent.monitor.drain()
        self.problems, self.difference = parent.problems, parent.difference
        # What an entrypoint's imports print is only a log, while a script's is part of its reply.
        has_printed = parent.monitor.stdout or parent.monitor.stderr
        if self._is_script and has_printed and not self.problems:
            self.difference = self.difference or "an import or the compiler printed something"
        if self.difference:
            log("spawning", file=self._file, reason=self.difference[:200])
        elif not self.problems:
            self.bytes = process_tree.usage([parent.process.pid], self.bytes, {})[0] + _SPARE_BYTES
            self._forks = Forks(parent.channel)

    def take(self) -> CallProcess | None:
        """Returns a waiting fork, or None if the parent has none or has died."""
        with self._lock:
            try:
                return self._forks.take() if self._forks else None
            except OSError:
                log("warm_parent_lost")
                self._close()
                return None

    def stop(self) -> None:
        """Ends the parent, even while it loads. Calls that are running go on."""
        self._is_stopped = True
        if self._process and not self.settled.is_set():
            self._process.kill()
        with self._lock:
            self._close()

    def _close(self) -> None:
        # The parent dies before its channel closes, which it would take for the runner's death.
        self._resources.close()
        if self._forks:
            self._forks.close()
        self._forks, self._process = None, None


def request(cwd: os.PathLike[str], variables: dict[str, str], arguments: list[str]) -> object:
    """Returns what a fork needs to know of its call."""
    return os.fspath(cwd), variables, [os.fsencode(argument) for argument in arguments]
