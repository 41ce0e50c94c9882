"""Starts a resident process: a warm parent or a worker, which outlives single calls."""

import json
import socket
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from ..errors import CallError, Problem
from ..inside import NUMBER
from .context import LaunchContext
from .monitor import ProcessMonitor

if TYPE_CHECKING:
    from ..network.sockets import Sockets

IMPORT_SECONDS = 120
REPLY_SECONDS = 10
_REPORT_LIMIT = 1 << 20


class Resident(NamedTuple):
    channel: socket.socket  # the other end is the process's descriptor 3
    monitor: ProcessMonitor
    problems: list[Problem]  # found in the entrypoint's syntax and imports
    spawn_reason: str | None  # why a fork would not be safe, if a warm parent has found a reason


def start_resident(
    context: LaunchContext,
    command: list[str],
    secrets: dict[str, str],
    resources: ExitStack,
    sockets: "Sockets | None",
    *,
    forks_calls: bool,
) -> Resident:
    """Starts the process, and waits until it has loaded the entrypoint's imports.

    Closing `resources` kills the process, then removes its workspace, then closes its channel.
    """
    channel, child_end = socket.socketpair()
    resources.enter_context(channel)
    with child_end:
        workspace = resources.enter_context(context.workspaces.fresh())
        variables = secrets | context.environment.per_call(workspace, {})
        process = context.spawn(
            command,
            workspace,
            variables,
            channel=child_end,
            forks_calls=forks_calls,
            sockets=sockets,
        )
        resources.enter_context(process)

    monitor = ProcessMonitor(process, IMPORT_SECONDS, context.config.memory_bytes)
    try:
        monitor.wait_for_message(channel.fileno())
        channel.settimeout(REPLY_SECONDS)
        size = min(receive_number(channel), _REPORT_LIMIT)
        problems, spawn_reason = json.loads(_receive(channel, size))
    except (CallError, OSError, ValueError) as error:
        stderr = monitor.stderr.decode(errors="replace").strip()[-1000:]
        cause = process.failure or stderr or error
        stopped = Problem(f"Python stopped while it loaded the imports: {cause}")
        return Resident(channel, monitor, [stopped], None)
    return Resident(channel, monitor, [Problem(*fields) for fields in problems], spawn_reason)


def receive_number(channel: socket.socket) -> int:
    return int(NUMBER.unpack(_receive(channel, NUMBER.size))[0])


def _receive(channel: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        piece = channel.recv(size - len(data))
        if not piece:
            raise ChildProcessError("it exited")
        data += piece
    return data
