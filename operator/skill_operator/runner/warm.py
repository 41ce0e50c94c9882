"""The runner's side of the warm parent: it starts one, orders forks, and replaces it."""

import marshal
import select
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from . import family
from .errors import CallError, Problem
from .inside import NUMBER
from .log import log
from .process import Process
from .sandbox import Sandbox
from .watch import Watch
from .workspace import Workspaces

IMPORT_SECONDS = 120
FORK_SECONDS = 10

Launch = Callable[[Path, dict[str, str], socket.socket], Process]


class WarmParent:
    def __init__(
        self, launch: Launch, sandbox: Sandbox, workspaces: Workspaces, memory_bytes: int
    ) -> None:
        self._launch, self._sandbox, self._workspaces = launch, sandbox, workspaces
        self._memory_bytes = memory_bytes
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the parent, if one is running
        self._spare: Process | None = None
        self._forks = True

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        """Have a new parent check the entrypoint and import what it needs."""
        self._stop()
        keep = self._resources.enter_context
        self._channel, far = map(keep, socket.socketpair())
        with far:
            parent = keep(self._launch(keep(self._workspaces.fresh()), secrets, far))
        watch = Watch(parent, IMPORT_SECONDS, self._memory_bytes)
        try:
            watch.until_ready(b"", also=self._channel.fileno())
            self._channel.settimeout(FORK_SECONDS)
            report = self._receive(NUMBER.unpack(self._receive(NUMBER.size))[0])
        except (CallError, OSError) as error:
            self._stop()
            said = watch.stderr.decode(errors="replace").strip()[-1000:]
            return [Problem(f"Python stopped while it loaded the imports: {said or error}")]
        problems, obstacle = marshal.loads(report)
        if problems or obstacle:
            self._stop()
        else:
            self._secrets = secrets
            self._order()
        if obstacle and not problems:
            self._forks = False
            log("spawning", reason=obstacle)
        return [Problem(*problem) for problem in problems]

    def fork(
        self, workspace: Path, cwd: Path, secrets: dict[str, str], variables: dict[str, str]
    ) -> Process | None:
        """Start a call, or return None if it has to be spawned."""
        if not (process := self._take(secrets)):
            return None
        try:
            process.resources.enter_context(self._sandbox.owning(process.mark, workspace))
            with self._sandbox.ruleset(workspace, process.pid) as ruleset:
                job = marshal.dumps((str(cwd), variables))
                fds = [pipe.fileno() for pipe in process.far_pipes] + ruleset
                socket.send_fds(process.exit, [job], fds)
            process.handed_over()
        except BaseException:
            process.close()
            raise
        return process

    def _take(self, secrets: dict[str, str]) -> Process | None:
        """The child that was ordered ahead of time, which is waiting for its job."""
        with self._lock:
            for _ in range(2):
                # A library may have read a Secret as it was imported, so rotation needs a new one.
                if self._forks and secrets != self._secrets:
                    self.start(secrets)
                if not (process := self._spare):
                    return None
                try:
                    process.started(NUMBER.unpack(self._receive(NUMBER.size))[0])
                    family.set_mark(process.pid, process.mark)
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
        spare = Process()
        try:
            socket.send_fds(self._channel, [b"!"], [spare.far_exit.fileno()])
        except OSError:
            spare.close()
            raise
        self._spare = spare

    def _receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := self._channel.recv(size - len(data))):
                raise ChildProcessError("it exited")
            data += piece
        return data

    def _stop(self) -> None:
        # The parent dies before its channel closes, which it would take for the runner's death.
        self._resources.close()
        if self._spare:
            self._spare.close()
        self._secrets = self._spare = None
