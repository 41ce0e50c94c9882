"""Finds the changed files that a program is still writing, so that half of one is never served."""

import contextlib
import fcntl
import signal
import sys
import time
from collections.abc import Iterable
from pathlib import Path

PATIENCE_SECONDS = 60
"""A file that stays open for longer, such as a log, no longer holds its skill back."""


def is_open_for_writing(path: Path) -> bool:
    """Asks for a read lease, which Linux refuses while any process has the file open to write."""
    if sys.platform != "linux" or not path.is_file():
        return False
    with contextlib.suppress(OSError), path.open("rb") as file:
        # A writer that comes during the lease sends a signal, and the default one would be fatal.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


class OpenFiles:
    def __init__(self) -> None:
        self._since: dict[Path, float] = {}

    def among(self, changed: Iterable[Path]) -> set[Path]:
        """Returns the changed files that are still being written, within the patience."""
        now = time.monotonic()
        paths = filter(is_open_for_writing, {*changed, *self._since})
        self._since = {path: self._since.get(path, now) for path in paths}
        return {path for path, since in self._since.items() if now - since < PATIENCE_SECONDS}
