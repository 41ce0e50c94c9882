"""The runner's side of the warm parent: it starts one, orders forks, and replaces it."""

import json
import marshal
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..errors import CallError, Problem
from ..inside import NUMBER
from ..log import log
from ..sandbox import process_tree
from ..sandbox.sandbox import Sandbox
from ..sandbox.workspace import Workspaces
from .monitor import ProcessMonitor
from .process import CallProcess

IMPORT_SECONDS = 120
FORK_SECONDS = 10

Launch = Callable[[Path, dict[str, str], socket.socket], CallProcess]


def _receive(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (piece := channel.recv(size - len(data))):
            raise ChildProcessError("it exited")
        data += piece
    return data


def greeted(
    process: CallProcess, channel: socket.socket, memory_bytes: int
) -> tuple[ProcessMonitor, list[Problem], str | None]:
    """Wait for a warm parent or a worker to load its imports, and to say what stands in the way."""
    watch = ProcessMonitor(process, IMPORT_SECONDS, memory_bytes)
    try:
        watch.until_ready(b"", also=channel.fileno())
        channel.settimeout(FORK_SECONDS)
        size = NUMBER.unpack(_receive(channel, NUMBER.size))[0]
        problems, spawn_reason = json.loads(_receive(channel, min(size, 1 << 20)))
    except (CallError, OSError, ValueError) as error:
        said = watch.stderr.decode(errors="replace").strip()[-1000:]
        cause = process.failure or said or error
        return watch, [Problem(f"Python stopped while it loaded the imports: {cause}")], None
    return watch, [Problem(*problem) for problem in problems], spawn_reason


class WarmParent:
    def __init__(
        self, launch: Launch, sandbox: Sandbox, workspaces: Workspaces, memory_bytes: int
    ) -> None:
        self._launch, self._sandbox, self._workspaces = launch, sandbox, workspaces
        self._memory_bytes = memory_bytes
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the parent, if one is running
        self._spare: CallProcess | None = None
        self._forks = True

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        """Have a new parent check the entrypoint and import what it needs."""
        self._stop()
        keep = self._resources.enter_context
        self._channel, child_end = map(keep, socket.socketpair())
        with child_end:
            parent = keep(self._launch(keep(self._workspaces.fresh()), secrets, child_end))
        _, problems, spawn_reason = greeted(parent, self._channel, self._memory_bytes)
        if problems or spawn_reason:
            self._stop()
        else:
            self._secrets = secrets
            self._order()
        if spawn_reason and not problems:
            self._forks = False
            log("spawning", reason=spawn_reason)
        return problems

    def fork(
        self, workspace: Path, cwd: Path, secrets: dict[str, str], variables: dict[str, str]
    ) -> CallProcess | None:
        """Start a call, or return None if it has to be spawned."""
        if not (process := self._take(secrets)):
            return None
        try:
            process.pid_snapshot = process_tree.snapshot_pids(process.pid)
            process.register(workspace, self._sandbox)
            with self._sandbox.ruleset(workspace, process.pid, for_a_fork=True) as ruleset:
                job = marshal.dumps((str(cwd), variables))
                fds = [pipe.fileno() for pipe in process.child_pipes] + ruleset
                socket.send_fds(process.exit, [job], fds)
            process.close_child_pipes()
        except BaseException:
            process.close()
            raise
        return process

    def _take(self, secrets: dict[str, str]) -> CallProcess | None:
        """The child that was ordered ahead of time, which is waiting for its job."""
        with self._lock:
            for _ in range(2):
                # A library may have read a Secret as it was imported, so rotation needs a new one.
                if self._forks and secrets != self._secrets:
                    self.start(secrets)
                if not (process := self._spare):
                    return None
                try:
                    process.started(NUMBER.unpack(_receive(self._channel, NUMBER.size))[0])
                    process_tree.set_tree_id(process.pid, process.tree_id)
                    poll = select.poll()
                    poll.register(process.exit, select.POLLIN)
                    if poll.poll(0):
                        raise ChildProcessError
                    self._order()
                except OSError:
                    log("warm_parent_lost")
                    self._stop()
                else:
                    return process
            return None

    def _order(self) -> None:
        spare = CallProcess()
        try:
            socket.send_fds(self._channel, [b"!"], [spare.child_exit.fileno()])
        except OSError:
            spare.close()
            raise
        self._spare = spare

    def _stop(self) -> None:
        # The parent dies before its channel closes, which it would take for the runner's death.
        self._resources.close()
        if self._spare:
            self._spare.close()
        self._secrets = self._spare = None
