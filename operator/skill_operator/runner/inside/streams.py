"""A worker's stdout and stderr, which keep a call's own output apart from all else.

A thread or a child process may outlive its call. What it prints must not pass for a later
call's result, nor be quoted in a later caller's error.
"""

from __future__ import annotations

import _thread
import io
import os
import sys

# The entrypoint's own thread shares the stderr pipe with all others, so it marks what it writes.
OWN_START, OWN_END = b"\0\2own\0", b"\0\3own\0"
_ATOMIC = 512 - len(OWN_START + OWN_END)  # POSIX never splits such a write to a pipe
_BUFFER = 1 << 16


class Stream(io.BufferedIOBase):
    """Sends what its creator's thread writes to `fd`, and what any other writes to stderr."""

    def __init__(self, fd: int, name: str) -> None:
        self.name, self.marked = name, False
        self._fd, self._pending = fd, bytearray()
        self._thread: int | None = _thread.get_ident()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_thread", None))

    def text(self, errors: str) -> io.TextIOWrapper:
        return io.TextIOWrapper(self, "utf-8", errors, line_buffering=True, write_through=True)

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        if _thread.get_ident() != self._thread:
            _write_all(2, bytes(data))
        else:
            self._pending += data
            if len(self._pending) > _BUFFER:
                self.flush()
        return len(data)

    def flush(self) -> None:
        if not self._pending or _thread.get_ident() != self._thread:
            return
        data, self._pending = self._pending, bytearray()
        if not self.marked:
            _write_all(self._fd, data)
            return
        for start in range(0, len(data), _ATOMIC):
            _write_all(self._fd, OWN_START + data[start : start + _ATOMIC] + OWN_END)

    def close(self) -> None:
        """Only flushes. A script may close its streams, and the next call needs them."""
        self.flush()


def install(stdout: Stream, stderr: Stream) -> None:
    """Flushes what was printed, and replaces the text streams, which a script may have wrapped."""
    for stream in (sys.stdout, sys.stderr):
        if not getattr(stream, "closed", False) and hasattr(stream, "flush"):
            stream.flush()
    sys.stdout, sys.stderr = stdout.text("strict"), stderr.text("backslashreplace")
    stdout.flush()
    stderr.flush()


def _write_all(fd: int, data: bytes | bytearray) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]
