"""Accepts connections, and gives each a thread only while it has a request.

An idle connection costs one descriptor, so that no number of them can shut out a probe or a call.
"""

import resource
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from .connection import Connection

CONNECTION_LIMIT = 4096
UNAUTHENTICATED_LIMIT = 512  # connections that have not shown the token
LINGER_MILLISECONDS = 200  # a busy connection keeps its thread from one request to the next
LINGERING_THREADS = 64


class HttpServer:
    def __init__(self, listener: socket.socket, answer: Callable[[Connection], None]) -> None:
        self._listener, self._answer = listener, answer
        # Half of the descriptors are left for calls.
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        unlimited = descriptors == resource.RLIM_INFINITY
        self._capacity = CONNECTION_LIMIT if unlimited else min(CONNECTION_LIMIT, descriptors // 2)
        self._lock = threading.Lock()
        self._selector = selectors.DefaultSelector()
        # These two are ordered sets, with the oldest first.
        self._idle: dict[Connection, None] = {}
        self._unauthenticated: dict[Connection, None] = {}

    def serve_forever(self) -> None:
        self._listener.setblocking(False)
        self._selector.register(self._listener, selectors.EVENT_READ)
        while True:
            # Requests come first, so that no connection is closed as idle while it has one.
            ready = [key for key, _ in self._selector.select()]
            for key in sorted(ready, key=lambda key: key.fileobj is self._listener):
                try:
                    if key.data:
                        self._wake(key.data)
                    else:
                        self._accept()
                except (OSError, RuntimeError):  # out of descriptors or threads, for now
                    time.sleep(0.05)

    def _accept(self) -> None:
        connection = Connection(self._listener.accept()[0])
        with self._lock:
            self._unauthenticated[connection] = None
            self._park(connection)
            if len(self._unauthenticated) > min(UNAUTHENTICATED_LIMIT, self._capacity // 2):
                self._evict(next(iter(self._unauthenticated)))
            while len(self._idle) > self._capacity:
                self._evict(next(iter(self._idle)))

    def _evict(self, connection: Connection) -> None:
        self._unauthenticated.pop(connection, None)
        if connection in self._idle:
            self._unpark(connection)
            connection.close_idle()
        elif not connection.authenticated:
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)

    def _wake(self, connection: Connection) -> None:
        with self._lock:
            threading.Thread(target=self._serve, args=(connection,)).start()
            self._unpark(connection)

    def _serve(self, connection: Connection) -> None:
        keep_open = False
        try:
            keep_open = connection.serve(self._answer, _linger)
        finally:
            with self._lock:
                if connection.authenticated or not keep_open:
                    self._unauthenticated.pop(connection, None)
                if keep_open and (connection.authenticated or connection in self._unauthenticated):
                    self._park(connection)
                else:
                    connection.socket.close()

    def _park(self, connection: Connection) -> None:
        """Has the selector wait for an idle connection's next request, in place of a thread."""
        self._selector.register(connection.socket, selectors.EVENT_READ, connection)
        self._idle[connection] = None

    def _unpark(self, connection: Connection) -> None:
        self._selector.unregister(connection.socket)
        del self._idle[connection]


def _linger() -> int:
    return LINGER_MILLISECONDS if threading.active_count() < LINGERING_THREADS else 0
