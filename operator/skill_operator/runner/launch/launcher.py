"""The interface through which a call runs a typed skill's entrypoint."""

import select
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..errors import Disconnected

if TYPE_CHECKING:
    from ..network.traffic import CallTraffic
    from .ahead.spares import Spare
    from .meter import CallMeter


class Cancellation(NamedTuple):
    """A descriptor, and the `poll` events on it that cancel a call."""

    fd: int
    events: int

    def sleep(self, seconds: float) -> None:
        """Sleeps, but raises Disconnected as soon as the call is cancelled."""
        poll = select.poll()
        poll.register(self.fd, self.events)
        if poll.poll(seconds * 1000):
            raise Disconnected


@dataclass(slots=True)
class Invocation:
    """What one call gives its process, and what the process printed."""

    cancellation: Cancellation
    variables: dict[str, str]  # from the request's headers
    secrets: dict[str, str] = field(default_factory=dict)  # the variables from Secrets
    on_stdout_lines: Callable[[bytes], None] | None = None  # gets lines while the process runs
    on_stderr: Callable[[bytearray], None] | None = None  # gets all of it whenever it grows
    spill: Callable[[bytearray], None] | None = None  # empties stdout whenever that is long
    workspace: Path | None = None  # a folder with the caller's files, in the place of an empty one
    traffic: "CallTraffic | None" = None  # its connections, if the skill has a network grant
    while_running: Callable[[], AbstractContextManager[object]] = nullcontext  # around each try
    meter: "CallMeter | None" = None  # set if the request asks for the call to be measured
    spare: "Spare | None" = None  # the process that waits in the call's folder, if one does
    # The launcher sets these two. They are kept here so that a call that fails still has its logs.
    stdout: bytearray = field(default_factory=bytearray)
    stderr: bytearray = field(default_factory=bytearray)


class Launcher(Protocol):
    def run(self, invocation: Invocation, stdin: bytes) -> int:
        """Runs the entrypoint once, and returns its exit status, which is negative for a signal.

        Raises CallError if the process passes a limit, Problem if it cannot start, and
        Disconnected if the call is cancelled.
        """
