"""Keeps the processes that have been started ahead of their calls, within the pod's memory.

A spare takes the place of a call in a slot that is free, and gives way when a call needs the slot.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, NamedTuple

from ..process import CallProcess

if TYPE_CHECKING:
    from ...network.sockets import Sockets

MOST_SPARES = 4
# The last call's answer goes out first. A runner that is busy again by then starts no spare.
_DELAY_SECONDS = 0.003


class Spare(NamedTuple):
    """A confined process that waits for its one call, and what it was started with."""

    process: CallProcess
    command: list[str]  # without the call's arguments
    workspace: Path
    cwd: Path
    secrets: dict[str, str]
    sockets: "Sockets | None"
    resources: ExitStack  # closing it kills the process and removes its folders


class Spares:
    def __init__(self) -> None:
        self._running = self._reserved = 0
        self._waiting: list[tuple[Hashable, Spare]] = []  # the oldest first
        self._wanted: SimpleQueue[tuple[float, Hashable, Callable[[], Spare], int]] = SimpleQueue()
        self._lock, self._has_thread = threading.Lock(), threading.Lock()

    def take(self, key: Hashable) -> Spare | None:
        """Returns the oldest spare that was added with this key. The caller must close it."""
        with self._lock:
            for index, (its_key, _) in enumerate(self._waiting):
                if its_key == key:
                    return self._waiting.pop(index)[1]
        return None

    def add_soon(self, key: Hashable, start: Callable[[], Spare], slots: int) -> None:
        self._wanted.put((time.monotonic() + _DELAY_SECONDS, key, start, slots))
        if self._has_thread.acquire(blocking=False):
            threading.Thread(target=self._add_wanted, daemon=True).start()

    def reserve(self, count: int, slots: int) -> None:
        """Keeps spares out of this many slots, in which idle warm parents live."""
        with self._lock:
            self._reserved = count
            self._keep(self._free(slots))

    @contextmanager
    def making_room(self, slots: int) -> Iterator[None]:
        """Keeps spares out of one slot, in which a call runs."""
        with self._lock:
            self._running += 1
            self._keep(self._free(slots))
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1

    def _add_wanted(self) -> None:
        while True:
            due, key, start, slots = self._wanted.get()
            time.sleep(max(due - time.monotonic(), 0))
            with self._lock, suppress(OSError):  # The next call meets the error, and reports it.
                if self._free(slots) > 0:
                    self._keep(min(self._free(slots), MOST_SPARES) - 1)
                    self._waiting.append((key, start()))

    def _free(self, slots: int) -> int:
        return slots - self._running - self._reserved

    def _keep(self, count: int) -> None:
        while len(self._waiting) > max(count, 0):
            self._waiting.pop(0)[1].resources.close()
