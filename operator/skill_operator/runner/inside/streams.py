"""A worker's stdout and stderr, which keep a call's own output apart from all else.

A thread or a child process may outlive its call. What it prints must not pass for a later
call's result, nor be quoted in a later caller's error.
"""

from __future__ import annotations

import _thread
import io
import os
import sys

from .frames import LONGEST

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from typing import Any

# The entrypoint's own thread shares the stderr pipe with all others, so it marks what it writes.
OWN_START, OWN_END = b"\0\2own\0", b"\0\3own\0"
_ATOMIC = 512 - len(OWN_START + OWN_END)  # POSIX never splits such a write to a pipe


class _Text(io.TextIOWrapper):
    """A text stream that has attributes of its own once a script has changed it in any way."""

    def reconfigure(self, **settings: object) -> None:
        self.is_changed = True
        super().reconfigure(**settings)  # type: ignore[arg-type]

    def detach(self) -> Any:
        self.is_changed = True
        return super().detach()


class Stream(io.BufferedIOBase):
    """Sends what its creator's thread writes to `fd`, and what any other writes to stderr."""

    def __init__(self, fd: int, name: str) -> None:
        self.name, self.marked = name, False
        self.was_written = self.is_in_a_fork = False
        self._fd, self._pending = fd, bytearray()
        self._is_holding = self._gave_fd = False
        self._texts: dict[str, _Text] = {}
        self._thread: int | None = _thread.get_ident()
        os.register_at_fork(after_in_child=self._forked)

    def _forked(self) -> None:
        self._thread, self.is_in_a_fork = None, True

    def hold(self) -> None:
        """Keeps what is written from `fd`, unless it grows long or could mix with direct writes."""
        self._is_holding = not self._gave_fd

    def held(self) -> bytearray | None:
        """Returns all that was written since `hold`, or None if some of it may be in `fd`."""
        return self._pending if self._is_holding else None

    def discard(self) -> None:
        self._pending, self._is_holding = bytearray(), False

    def release(self) -> None:
        """Sends what is held to `fd`."""
        if self._is_holding and not self.is_in_a_fork:
            self._is_holding = False
            self._send()

    def text(self, errors: str) -> _Text:
        """Returns a text stream that is as good as new."""
        text = self._texts.get(errors)
        if text is None or text.__dict__:
            text = _Text(self, "utf-8", errors, line_buffering=True, write_through=True)
            self._texts[errors] = text
        return text

    def fileno(self) -> int:
        self._gave_fd = True
        self.release()
        return self._fd

    def writable(self) -> bool:
        return True

    def write(self, data: bytes) -> int:  # type: ignore[override]
        if _thread.get_ident() != self._thread:
            _write_all(2, bytes(data))
        else:
            self._pending += data
            if len(self._pending) > LONGEST:
                self._is_holding = False
                self._send()
        return len(data)

    def flush(self) -> None:
        if self._pending and not self._is_holding and _thread.get_ident() == self._thread:
            self._send()

    def _send(self) -> None:
        data, self._pending, self.was_written = self._pending, bytearray(), True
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
    out, err = stdout.text("strict"), stderr.text("backslashreplace")
    if sys.stdout is not out or sys.stderr is not err:
        for stream in (sys.stdout, sys.stderr):
            if not getattr(stream, "closed", False) and hasattr(stream, "flush"):
                stream.flush()
        sys.stdout, sys.stderr = out, err
    stdout.flush()
    stderr.flush()


def _write_all(fd: int, data: bytes | bytearray) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]
