"""Writes log lines without making the caller wait, even if nobody reads the other end."""

import atexit
import contextlib
import io
import os
import select
import stat
import threading
import time
from collections import deque
from collections.abc import Callable

from prometheus_client import Counter

MAX_BUFFERED = 4 * 2**20
_BATCH_SECONDS = 0.01
_EXIT_SECONDS = 3
_DROPPED = Counter("skill_log_lines_dropped", "Log and audit lines that could not be written.")


class LogStream(io.TextIOBase):
    """A thread writes the lines. Those that find the buffer full are dropped and counted.

    `notice` makes the line that marks the gap, from the number of lines that are missing.
    """

    def __init__(self, descriptor: int, notice: Callable[[int], str]) -> None:
        self._descriptor, self._notice = descriptor, notice
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._lines: deque[bytes] = deque()
        self._unfinished = ""
        self._buffered = self._dropped = 0
        self._started = self._is_file = False

    def fileno(self) -> int:
        return self._descriptor

    def write(self, text: str) -> int:
        with self._changed:
            lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
            if newline:
                self._add((lines + newline).encode(errors="backslashreplace"))
        return len(text)

    def write_lines(self, lines: bytes) -> None:
        """Writes whole lines that are already encoded."""
        with self._lock:
            self._add(lines)

    def drain(self, seconds: float = _EXIT_SECONDS) -> bool:
        """Waits until every line is written, and says whether that happened in time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._buffered, seconds)

    def _add(self, lines: bytes) -> None:
        if not self._started:
            self._start()
        if self._is_file:
            self._send(lines)
        elif self._buffered + len(lines) > MAX_BUFFERED:
            self._drop(lines)
        else:
            self._lines.append(lines)
            self._buffered += len(lines)
            if len(self._lines) == 1:
                self._changed.notify_all()

    def _start(self) -> None:
        self._started = True
        # A write to a file never blocks, so it is made at once and a crash loses nothing.
        with contextlib.suppress(OSError):
            self._is_file = stat.S_ISREG(os.fstat(self._descriptor).st_mode)
        if not self._is_file:
            threading.Thread(target=self._keep_sending, name="log", daemon=True).start()
            atexit.register(self.drain)

    def _keep_sending(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                batch = b"".join(self._lines)
                self._lines.clear()
            self._send(batch)
            with self._changed:
                self._buffered -= len(batch)
                self._changed.notify_all()
            # Waking for each line would slow a busy server.
            time.sleep(_BATCH_SECONDS)

    def _send(self, lines: bytes) -> None:
        """Writes the lines, and then says how many others were dropped meanwhile."""
        if rest := self._write(lines):
            self._drop(rest)
            return
        dropped = self._dropped
        if not dropped:
            return
        unwritten = self._write(f"{self._notice(dropped)}\n".encode())
        if not unwritten:
            with self._changed:
                self._dropped -= dropped

    def _write(self, data: bytes) -> bytes:
        """Writes the data, and returns the part that could not be written."""
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                break
        return data

    def _drop(self, lines: bytes) -> None:
        count = lines.count(b"\n")
        with self._changed:
            self._dropped += count
        _DROPPED.inc(count)
