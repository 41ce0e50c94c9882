"""Turns the exit status of a failed process into the error that its caller gets."""

import re
import signal

from ..errors import CallError, CallErrorKind
from ..inside import UNCAUGHT
from . import stdout

SKILL_ERROR, TRANSIENT = 1, 75  # the exit statuses with which a skill reports an error itself
_NODE_CRASH = re.compile(r"\nNode\.js v[\d.]+$")
_PYTHON_OUT_OF_MEMORY = re.compile(r"^[\w.]*MemoryError\b.*\Z", re.MULTILINE)


def from_status(status: int, printed: bytearray, stderr: str, has_network: bool) -> CallError:
    """Returns the error for a process that `printed` this on stdout. `stderr` is already masked."""
    if status == SKILL_ERROR and _NODE_CRASH.search(stderr):
        status = UNCAUGHT
    if status in (SKILL_ERROR, TRANSIENT):
        return _reported_by_the_skill(status, printed, stderr)

    kind = CallErrorKind.CRASHED
    if status == UNCAUGHT and _PYTHON_OUT_OF_MEMORY.search(stderr):
        kind = CallErrorKind.OUT_OF_MEMORY
    details = f":\n{stderr}" if stderr else "."
    return CallError(kind, f"The skill {_ending(status)}{details}{_advice(stderr, has_network)}")


def _reported_by_the_skill(status: int, printed: bytearray, stderr: str) -> CallError:
    code, message = stdout.own_error(printed)
    if not message:
        message = stderr or code or f"The skill exited with status {status}."
    if status == SKILL_ERROR:
        return CallError(CallErrorKind.SKILL_ERROR, message, code)
    message = f"The skill failed three times in a row: {message}"
    return CallError(CallErrorKind.TRANSIENT, message, code)


def _ending(status: int) -> str:
    if status == UNCAUGHT:
        return "raised an uncaught exception"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def _advice(stderr: str, has_network: bool) -> str:
    """Returns a line to add to a crash's message, if the sandbox is its likely cause."""
    last = stderr.rpartition("\n")[2]
    if not has_network and ("[Errno 1]" in last or "name resolution" in last):
        return "\nA skill has no network unless it sets `network: true`."
    if last.startswith("PermissionError"):
        return "\nA skill may read its own folder, and write only in its workspace and its volumes."
    if last.startswith("FileNotFoundError"):
        return "\nA call starts in its workspace or `workdir`. The skill's files are in $SKILL_DIR."
    return ""
