"""Runs each call of a typed skill in a fork of its entrypoint's warm parent."""

import threading

from ...errors import Problem
from ..context import LaunchContext
from ..launcher import Invocation, Launcher
from ..process import CallProcess
from .parent import WarmParent, request


class ForkLauncher(Launcher):
    """Uses `fallback` while it has no working parent, such as after a Secret broke an import."""

    def __init__(self, context: LaunchContext, python: str, file: str, fallback: Launcher) -> None:
        self.is_safe = True  # False for good once a fork has been found to differ
        self._context, self._python, self._file, self._fallback = context, python, file, fallback
        self._lock = threading.Lock()
        self._parent: WarmParent | None = None

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        """Starts a new parent, and returns the problems that it finds in the entrypoint."""
        self.stop()
        parent = WarmParent(self._context, self._python, self._file, secrets, script=False)
        parent.load()
        self._parent, self.is_safe = parent, bool(parent.problems) or not parent.difference
        return parent.problems

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        context = self._context
        with context.folders(invocation) as (workspace, variables):
            if process := self._take(invocation.secrets):
                cwd = context.cwd(workspace, bool(invocation.workspace))
                context.assign(process, workspace, invocation.traffic, request(cwd, variables, []))
                return context.run_to_end(process, invocation, stdin)
        return self._fallback.run(invocation, stdin)

    def _take(self, secrets: dict[str, str]) -> CallProcess | None:
        """Returns a fork. A parent that is lost, or has other Secrets, is replaced once."""
        with self._lock:
            parent = self._parent
            process = parent.take() if parent and parent.secrets == secrets else None
            if process or not self.is_safe:
                return process
            self.start(secrets)
            return self._parent.take() if self._parent else None

    def stop(self) -> None:
        if self._parent:
            self._parent.stop()
        self._parent = None
