"""Answers the socket calls of one process tree.

The runner makes each of its sockets, and keeps a copy until that is connected. It lets the kernel
go on with a request only where no choice of descriptor or address could do harm: a call has no real
UDP socket, and Landlock refuses it every `connect` over TCP.
"""

import errno
import os
import select
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from typing import NamedTuple

from ..sandbox import landlock
from ..sandbox.kernel import failure
from ..sandbox.notification import Notification
from . import socket_address
from .addresses import Address
from .dialer import Dialer
from .dns.datagram import Datagram
from .dns.lookups import Lookups
from .dns.resolver import Resolver
from .poller import Poller
from .traffic import Attempt, AttemptOutcome, CallTraffic

_KEPT_SOCKETS = 512
"""Nothing tells the runner that a call has closed a socket which it never connected."""
_TYPE = 0xF
_PROTOCOLS: dict[int, int] = {
    socket.SOCK_STREAM: socket.IPPROTO_TCP,
    socket.SOCK_DGRAM: socket.IPPROTO_UDP,
}
_ADDRESS_AT = {"connect": 1, "sendto": 4}  # its length is the next argument


class Shared(NamedTuple):
    """What the process trees of one runner share."""

    resolver: Resolver
    dialer: Dialer
    poller: Poller
    threads: Executor


class Sockets:
    def __init__(self, shared: Shared, traffic: CallTraffic, on_close: Callable[[], None]) -> None:
        self._shared, self._on_close = shared, on_close
        self.traffic = traffic
        """That of the call which is running. A worker's changes from call to call."""
        self.id = os.urandom(8).hex()
        self._lookups = Lookups(shared.resolver, lambda: self.traffic)
        self._held: dict[int, socket.socket | Datagram] = {}  # by inode, with the oldest first
        self._lock = threading.Lock()
        self._closed = False

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for inode, held in self._held.copy().items():
            if isinstance(held, socket.socket) and not _is_connected(held):
                with suppress(OSError):  # this ends a `connect` for which a thread still waits
                    held.shutdown(socket.SHUT_RDWR)
            self._release(inode)
        self._on_close()

    def take(self, request: Notification) -> None:
        """Answers a request: at once, or from another thread if that may have to wait."""
        inode = 0
        if request.name != "socket":
            with suppress(OSError):
                inode = os.stat(f"/proc/{request.pid}/fd/{request.integer(0)}").st_ino  # noqa: PTH116
        held = self._held.get(inode)
        if request.name == "connect" and _is_tcp(held):
            assert isinstance(held, socket.socket)
            self._shared.threads.submit(request.settle, lambda: self._connect(request, inode, held))
        else:
            request.settle(lambda: self._result(request, inode, held))

    def _result(
        self, request: Notification, inode: int, held: socket.socket | Datagram | None
    ) -> int | None:
        if request.name == "socket":
            return self._create(request)
        if isinstance(held, Datagram):
            return held.answer(request, _target(request))
        if request.name == "listen":
            return self._listen(request, inode, held)
        if request.name == "connect":
            if _target(request):
                raise failure(errno.EISCONN if inode else errno.EBADF)
            if landlock.abi() < landlock.NETWORK_ABI:
                raise failure(errno.EACCES)
            self._release(inode)
        return None

    def _create(self, request: Notification) -> int:
        family, flags, protocol = map(request.integer, range(3))
        kind, shared = flags & _TYPE, self._shared
        if family != socket.AF_UNIX and protocol not in (0, _PROTOCOLS.get(kind)):
            raise failure(errno.EPROTONOSUPPORT)
        held: socket.socket | Datagram
        if family == socket.AF_UNIX or kind == socket.SOCK_STREAM:
            held = given = socket.socket(family, kind)
        elif kind == socket.SOCK_DGRAM:
            held = Datagram(family, shared.resolver, self._lookups, shared.poller)
            given = held.socket
        else:
            raise failure(errno.EPERM)
        inode = os.fstat(given.fileno()).st_ino
        with self._lock:
            self._held[inode] = held
            oldest, is_closed = next(iter(self._held)), self._closed
        try:
            if is_closed:
                raise failure(errno.EPERM)
            if len(self._held) > _KEPT_SOCKETS:
                self._release(oldest)
            if isinstance(held, Datagram):
                held.start(lambda: self._release(inode))
            if flags & socket.SOCK_NONBLOCK:
                os.set_blocking(given.fileno(), False)
            return request.add_descriptor(given.fileno(), flags)
        except OSError:
            self._release(inode)
            raise

    def _connect(self, request: Notification, inode: int, own: socket.socket) -> int:
        if not (target := _target(request)):
            raise failure(errno.EAFNOSUPPORT)
        if _is_connected(own):
            raise failure(errno.EISCONN)
        traffic, shared = self.traffic, self._shared
        error = shared.dialer.dial(own, target, traffic, self._lookups, self.id)

        def release_if_connected() -> None:
            # After a failure the copy stays, since a program may try again on the same socket.
            shared.poller.forget(own)
            if _is_connected(own):
                self._release(inode)

        if _is_connected(own):
            self._release(inode)
        elif error == errno.EINPROGRESS:
            shared.poller.watch(own, select.POLLOUT, release_if_connected)
        return -error

    def _listen(self, request: Notification, inode: int, held: socket.socket | None) -> int:
        # A Unix socket with a path is in the call's own folders. Any other could be dialled.
        if held and not _is_tcp(held) and isinstance(held.getsockname(), str):
            held.listen(request.integer(1))
            self._release(inode)
            return 0
        if held:
            note = "Listening was refused. A skill can make connections, but can take none."
            self.traffic.record(Attempt("", 0, AttemptOutcome.REFUSED, "listen", note))
        raise failure(errno.EACCES)

    def _release(self, inode: int) -> None:
        with self._lock:
            held = self._held.pop(inode, None)
        if isinstance(held, Datagram):
            held.close()
        elif held:
            self._shared.poller.close(held)


def _target(request: Notification) -> tuple[Address, int] | None:
    if not (index := _ADDRESS_AT.get(request.name)):
        return None
    length = min(max(request.integer(index + 1), 0), socket_address.LARGEST)
    return socket_address.unpack(request.read(index, length))


def _is_tcp(held: socket.socket | Datagram | None) -> bool:
    return isinstance(held, socket.socket) and held.family != socket.AF_UNIX


def _is_connected(own: socket.socket) -> bool:
    try:
        own.getpeername()
    except OSError:
        return False
    return True
