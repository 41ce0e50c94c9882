"""Runs a Job's one call, which outlives its connections so that a client can come back for it."""

import os
import select
import threading
from collections.abc import Iterator

from ..call.execution import Execution
from ..errors import CallErrorKind, Disconnected
from ..json_text import Text
from ..launch.launcher import Cancellation
from ..revision import PreparedRevision
from .connection import json_line
from .slots import SlotRefused, Slots


class JobCall:
    def __init__(self, revision: PreparedRevision, slots: Slots) -> None:
        self._revision, self._slots = revision, slots
        self._changed = threading.Condition()
        self._started = False
        self._progress: list[bytes] = []  # no more than the limit on stdout allows
        self._result: Text | None = None
        self._interrupted, self._interrupt = os.pipe()

    def attach(self, body: bytes, headers: dict[str, str]) -> Iterator[tuple[Text, bool]]:
        """Starts the call unless it has started. Yields its lines, and whether each is the last."""
        with self._changed:
            if not self._started:
                self._slots.check_open()
                self._started = True
                threading.Thread(target=self._run, args=(body, headers)).start()
            return self._lines_from(max(len(self._progress) - 1, 0))

    def interrupt(self) -> None:
        os.write(self._interrupt, b"!")

    def _lines_from(self, sent: int) -> Iterator[tuple[Text, bool]]:
        while True:
            with self._changed:
                while not self._result and len(self._progress) == sent:
                    self._changed.wait()
                new_lines, result = self._progress[sent:], self._result
            sent += len(new_lines)
            if new_lines:
                yield b"".join(new_lines), False
            if result:
                yield result, True
                return

    def _add_progress(self, lines: bytes) -> None:
        with self._changed:
            self._progress += lines.splitlines(keepends=True)
            self._changed.notify_all()

    def _run(self, body: bytes, headers: dict[str, str]) -> None:
        cancellation = Cancellation(self._interrupted, select.POLLIN)
        call = Execution(self._revision, headers, cancellation, self._add_progress)
        try:
            with self._slots.hold(lambda: False):
                result = call.run(body)
        except (Disconnected, SlotRefused):
            message = "The pod was stopped before the call finished."
            error = {"kind": CallErrorKind.INTERRUPTED, "code": None, "message": message}
            result = json_line({"error": error, "seconds": call.seconds()})
        with self._changed:
            self._result = result
            self._changed.notify_all()
