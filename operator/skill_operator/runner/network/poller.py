"""Waits for many sockets in one thread."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Poller:
    """Calls a function whenever its socket is ready. No such function may block."""

    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._callbacks: dict[int, Callable[[], object]] = {}
        self._lock = threading.RLock()
        threading.Thread(target=self._run, daemon=True).start()

    def watch(self, watched: socket.socket, events: int, callback: Callable[[], object]) -> None:
        with self._lock:
            if watched.fileno() >= 0:
                self.forget(watched)
                self._epoll.register(watched, events)
                self._callbacks[watched.fileno()] = callback

    def forget(self, watched: socket.socket) -> None:
        with self._lock:
            if self._callbacks.pop(watched.fileno(), None):
                self._epoll.unregister(watched)

    def close(self, watched: socket.socket) -> None:
        """Closes a socket. Closing alone would leave it watched while a call has a copy."""
        with self._lock:
            self.forget(watched)
            watched.close()

    def _run(self) -> None:
        while True:
            for fd, _ in self._epoll.poll():
                if callback := self._callbacks.get(fd):
                    with suppress(OSError):  # it has been closed meanwhile
                        callback()
