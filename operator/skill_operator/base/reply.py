"""Defines the outcome of a call that reached a runner."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from skill_operator.base.errors import ErrorKind, Failure

Measure = Literal["cpu", "memory"]
"""What a runner is asked to measure. `memory` gives the CPU clock too, but slows the call down."""


class Crash(TypedDict, total=False):
    """What a runner found out about a crash. It holds no value, so it may go into any log."""

    type: str
    """The exception's class."""
    frames: list[str]
    """Each as FILE:LINE, with the innermost last. Only the skill's own have a relative path."""
    exit_code: int
    signal: str
    reason: str
    """A word for a crash of which none of the above is known."""


def summary_of(crash: Crash) -> str:
    """Names a crash in a few words, such as `KeyError at run.py:12`."""
    frames = crash.get("frames", [])
    place = [frame for frame in frames if not frame.startswith("/")] or frames
    if place:
        return f"{crash.get('type', 'an exception')} at {place[-1]}"
    what = crash.get("type") or crash.get("signal") or crash.get("reason")
    return what or f"exit code {crash.get('exit_code')}"


@dataclass(frozen=True)
class CallUsage:
    """What a runner measured of one call."""

    seconds: float
    """How long the call took, without the start of a worker."""
    cpu_clock: float | None = None
    """The CPU seconds of all the skill's processes since the runner started, on Linux."""
    startup_cpu: float = 0
    """How many of those went into starting a worker for this call."""
    peak_memory: int = 0
    """In bytes, and 0 if memory was not watched."""


@dataclass(slots=True)
class Reply:
    seconds: float
    """How long the skill ran."""
    text: bytes = b"null"
    """The output as JSON, exactly as the runner sent it."""
    failure: Failure | None = None
    logs: str = ""
    workspace: str | None = None
    """The workspace in which the call saved files."""
    saved: tuple[str, ...] = ()
    """The first of those files."""
    crashed: bool = False
    """True if a script answered, but ended in a traceback or a signal."""
    usage: CallUsage | None = None
    """Set for a successful call whose request asked the runner to measure it."""
    crash: Crash | None = None
    stderr: str = ""
    """The end of a failed call's stderr, if its skill says `logs: true`."""

    @property
    def outcome(self) -> str:
        """The word for it in an audit line."""
        return self.failure.kind if self.failure else ErrorKind.CRASHED if self.crashed else "ok"

    @property
    def output(self) -> Any:
        """Parses the text each time. The value can take thirty times the memory of the text."""
        return json.loads(self.text)
