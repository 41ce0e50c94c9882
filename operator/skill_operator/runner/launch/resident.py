"""Starts a resident process: a warm parent or a worker, which outlives single calls."""

import json
import socket
from contextlib import ExitStack
from typing import TYPE_CHECKING

from ..errors import CallError, Problem
from ..inside import NUMBER
from .context import LaunchContext
from .monitor import ProcessMonitor

if TYPE_CHECKING:
    from ..network.sockets import Sockets

IMPORT_SECONDS = 120
REPLY_SECONDS = 10
_REPORT_LIMIT = 1 << 20


class Resident:
    """A process that loads a file's imports as it starts, and reports on them.

    Closing `resources` kills the process, then removes its workspace, then closes its channel.
    """

    def __init__(
        self,
        context: LaunchContext,
        command: list[str],
        secrets: dict[str, str],
        resources: ExitStack,
        sockets: "Sockets | None",
        *,
        forks_calls: bool,
        in_workdir: bool = True,  # if not, it starts in an empty folder, to which no call can write
    ) -> None:
        self.problems: list[Problem] = []  # found in the file's syntax and imports
        self.difference: str | None = None  # how a fork would differ from a fresh process
        self.safe_imports: int | None = None  # how many came before the one that is to blame
        self.channel, child_end = socket.socketpair()  # the other end is the process's descriptor 3
        resources.enter_context(self.channel)
        with child_end:
            workspace = resources.enter_context(context.workspaces.fresh())
            variables = secrets | context.environment.per_call(workspace, {})
            self.process = context.spawn(
                command,
                workspace,
                variables,
                sent_files=not in_workdir,
                channel=child_end,
                forks_calls=forks_calls,
                sockets=sockets,
            )
            resources.enter_context(self.process)
        self.monitor = ProcessMonitor(self.process, IMPORT_SECONDS, context.config.memory_bytes)

    def wait_for_report(self) -> None:
        try:
            self.monitor.wait_for_message(self.channel.fileno())
            self.channel.settimeout(REPLY_SECONDS)
            size = min(NUMBER.unpack(_receive(self.channel, NUMBER.size))[0], _REPORT_LIMIT)
            problems, self.difference, self.safe_imports = json.loads(_receive(self.channel, size))
            self.problems = [Problem(*fields) for fields in problems]
        except (CallError, OSError, ValueError) as error:
            stderr = self.monitor.stderr.decode(errors="replace").strip()[-1000:]
            cause = self.process.failure or stderr or error
            self.problems = [Problem(f"Python stopped while it loaded the imports: {cause}")]


def _receive(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        piece = channel.recv(size - len(data))
        if not piece:
            raise ChildProcessError("it exited")
        data += piece
    return data
