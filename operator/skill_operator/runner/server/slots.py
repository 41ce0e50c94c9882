"""Decides when a call may start: a few run at once, and the others wait in a bounded queue."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class SlotRefused(Exception):
    """The call did not run, so it is safe to send it elsewhere."""


class Slots:
    def __init__(self, count: int, sealed: bool) -> None:
        self.draining = False
        self.on_contention: Callable[[], None] = lambda: None  # when `is_contended` turns true
        self._count, self._sealed = count, sealed
        self._running = 0
        self._queue: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    @property
    def is_contended(self) -> bool:
        """Says whether a slot should be given up soon, by one who can do that between calls."""
        return bool(self._queue) or self._sealed or self.draining

    @contextmanager
    def hold(self, gone: Callable[[], bool]) -> Iterator[None]:
        self._acquire(gone)
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                self._wake_first()

    def seal(self, sealed: bool) -> bool:
        """Closes or opens the runner to new calls. Returns True if no call is running."""
        with self._lock:
            self._sealed = sealed
            self._wake_first()
            is_idle = self._running == 0
        self.on_contention()
        return is_idle

    def drain(self) -> None:
        with self._lock:
            self.draining = True
            self._wake_first()
        self.on_contention()

    def check_open(self) -> None:
        if self.draining:
            raise SlotRefused("The runner is draining.")
        if self._sealed:
            raise SlotRefused("The runner is sealed.")

    def _acquire(self, gone: Callable[[], bool]) -> None:
        with self._lock:
            self.check_open()
            if self._running < self._count and not self._queue:
                self._running += 1
                return
            if len(self._queue) >= 4 * self._count + 16:
                raise SlotRefused("The runner's queue is full.")
            turn = threading.Event()
            self._queue.append(turn)
        try:
            self.on_contention()
            while True:
                turn.wait(0.25)
                if gone():
                    raise SlotRefused("The caller left.")
                with self._lock:
                    turn.clear()
                    self.check_open()
                    if self._running < self._count and self._queue[0] is turn:
                        self._running += 1
                        return
        finally:
            with self._lock:
                self._queue.remove(turn)
                self._wake_first()

    def _wake_first(self) -> None:
        if self._queue:
            self._queue[0].set()
