"""Runs each call in a fork of a warm parent, which has loaded the entrypoint's imports already.

The parent's own code is `inside/parent.py`. One spare fork is always requested ahead of time, so
that a call does not wait for it.
"""

import marshal
import select
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

from ..errors import Problem
from ..log import log
from ..sandbox import process_tree
from .context import LaunchContext
from .launcher import Invocation, Launcher
from .process import CallProcess
from .resident import receive_number, start_resident


class ForkLauncher(Launcher):
    """Uses `fallback` while it has no working parent, such as after a Secret broke an import."""

    def __init__(self, context: LaunchContext, command: list[str], fallback: Launcher) -> None:
        self.is_safe = True  # False for good once the imports have left state that forks share
        self._context, self._command, self._fallback = context, command, fallback
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the parent, if one is running
        self._spare: CallProcess | None = None

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        """Starts a new parent, and returns the problems that it finds in the entrypoint."""
        self.stop()
        sockets = self._context.sockets(None)
        parent = start_resident(
            self._context, self._command, secrets, self._resources, sockets, forks_calls=True
        )
        self._channel = parent.channel
        if parent.problems:
            self.stop()
        elif parent.spawn_reason:
            self.stop()
            self.is_safe = False
            log("spawning", reason=parent.spawn_reason)
        else:
            self._secrets = secrets
            self._request_spare()
        return parent.problems

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        with self._context.folders(invocation) as (workspace, variables):
            if process := self._take_spare(invocation.secrets):
                self._assign(process, invocation, workspace, variables)
                return self._context.run_to_end(process, invocation, stdin)
        return self._fallback.run(invocation, stdin)

    def _assign(
        self,
        process: CallProcess,
        invocation: Invocation,
        workspace: Path,
        variables: dict[str, str],
    ) -> None:
        """Sends a waiting fork its folder, variables, pipes and Landlock ruleset."""
        context, has_files = self._context, bool(invocation.workspace)
        try:
            process.pid_snapshot = process_tree.snapshot_pids(process.pid)
            process.register(workspace, context.sandbox, context.sockets(invocation.traffic))
            with context.sandbox.ruleset(workspace, process.pid, for_a_fork=True) as ruleset:
                request = marshal.dumps((str(context.cwd(workspace, has_files)), variables))
                fds = [pipe.fileno() for pipe in process.child_pipes] + ruleset
                socket.send_fds(process.exit, [request], fds)
            process.close_child_pipes()
        except BaseException:
            process.close()
            raise
        context.disk.watch(process, workspace)

    def _take_spare(self, secrets: dict[str, str]) -> CallProcess | None:
        """Returns the spare fork and requests the next one. A lost parent is replaced once."""
        with self._lock:
            for _ in range(2):
                # A library may have read a Secret as it was imported, so a rotation needs a new
                # parent.
                if self.is_safe and secrets != self._secrets:
                    self.start(secrets)
                process = self._spare
                if not process:
                    return None
                try:
                    process.started(receive_number(self._channel))
                    process_tree.set_tree_id(process.pid, process.tree_id)
                    poll = select.poll()
                    poll.register(process.exit, select.POLLIN)
                    if poll.poll(0):  # the fork died while it waited
                        raise ChildProcessError
                    self._request_spare()
                except OSError:
                    log("warm_parent_lost")
                    self.stop()
                else:
                    return process
            return None

    def _request_spare(self) -> None:
        spare = CallProcess()
        try:
            socket.send_fds(self._channel, [b"!"], [spare.child_exit.fileno()])
        except OSError:
            spare.close()
            raise
        self._spare = spare

    def stop(self) -> None:
        # The parent dies before its channel closes, which it would take for the runner's death.
        self._resources.close()
        if self._spare:
            self._spare.close()
        self._secrets = self._spare = None
