"""Stands in for a UDP socket, of which a call has no real one.

The call gets one end of a Unix socket pair, so all that it sends arrives in the runner. That is
enough for the resolvers of glibc, musl, Go and c-ares, and for choosing a source address.
"""

import errno
import select
import socket
import struct
from collections.abc import Callable
from contextlib import suppress

from ...sandbox.kernel import failure
from ...sandbox.notification import Notification
from .. import socket_address
from ..addresses import Address, parse
from ..poller import Poller
from . import messages
from .lookups import Lookups
from .resolver import PORT, Resolver

_LENGTH, _NAME_OF_A_MESSAGE = struct.Struct("=I"), struct.Struct("=QI")
_LARGEST = 1 << 16
_LOOPBACK = {4: parse("127.0.0.1"), 6: parse("::1")}
_UNBOUND: dict[int, bytes] = {
    family: socket_address.pack(family, host, 0)
    for family, host in ((socket.AF_INET, "0.0.0.0"), (socket.AF_INET6, "::"))
}


class Datagram:
    def __init__(self, family: int, resolver: Resolver, lookups: Lookups, poller: Poller) -> None:
        self._family, self._poller = family, poller
        self._resolver, self._lookups = resolver, lookups
        # Unlike a datagram pair, this one ignores any address that a message is sent to.
        self._ours, self.socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._target: tuple[Address, int] | None = None
        self._source = _UNBOUND[family]

    def start(self, on_closed: Callable[[], object]) -> None:
        self._poller.watch(self._ours, select.POLLIN, lambda: self._take_message() or on_closed())

    def close(self) -> None:
        with suppress(OSError):  # a call may have sent something just before it ended
            self._take_message()
        self._poller.close(self._ours)
        self.socket.close()

    def answer(self, request: Notification, target: tuple[Address, int] | None) -> int | None:
        """Answers a system call on this socket. `target` is the address that it names, if any."""
        match request.name:
            case "connect":
                self._connect(target)
            case "sendto":
                if not (target and self._resolver.is_server(*target)):
                    self._lookups.refuse_datagram(target)
                    raise failure(errno.EACCES)
                self._target = target
                return None
            case "getsockname":
                _write_address(request, 1, self._source)
            case "recvfrom":
                return self._receive_from(request)
            case "recvmsg":
                # The kernel leaves the name as it is, and musl drops a reply from another.
                name, room = _NAME_OF_A_MESSAGE.unpack(request.read(1, _NAME_OF_A_MESSAGE.size))
                if name:
                    request.write_at(name, self._sender()[:room])
                self.socket.close()
                return None
            case "listen":
                raise failure(errno.EOPNOTSUPP)
        return 0

    def _connect(self, target: tuple[Address, int] | None) -> None:
        """Finds the source address as a real socket would. Connecting one sends nothing."""
        self._target = target
        self.socket.close()  # the call's copy is then the last, and its closing is seen
        if not target:
            return
        address, port = target
        if self._family == socket.AF_INET and address.version == 6:
            raise failure(errno.EAFNOSUPPORT)
        if self._resolver.host_behind(address) or self._resolver.is_server(address, port):
            loopback = socket_address.as_text(self._family, _LOOPBACK[address.version])
            self._source = socket_address.pack(self._family, loopback, 0)
            return
        with socket.socket(self._family, socket.SOCK_DGRAM) as probe:
            probe.connect((socket_address.as_text(self._family, address), port))
            self._source = socket_address.pack(self._family, *probe.getsockname()[:2])

    def _receive_from(self, request: Notification) -> int | None:
        _write_address(request, 4, self._sender())
        flags = request.integer(3) & socket.MSG_PEEK | socket.MSG_DONTWAIT
        try:
            message = self.socket.recv(min(request.args[2], _LARGEST), flags)
        except OSError:  # the kernel then waits for it, and only says that the address is empty
            return None
        request.write(1, message)
        return len(message)

    def _sender(self) -> bytes:
        address, port = self._target or (self._resolver.first_server, PORT)
        return socket_address.pack(
            self._family, socket_address.as_text(self._family, address), port
        )

    def _take_message(self) -> bool:
        """Answers a query, or drops any other message. Returns False once the call has closed."""
        try:
            message = self._ours.recv(_LARGEST, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return True
        except ConnectionError:
            return False
        if not message:
            return False
        server, port = self._target or (self._resolver.first_server, PORT)
        if (query := messages.read_query(message)) and self._resolver.is_server(server, port):
            self._lookups.answer_datagram(query, message, server, self._send)
        else:
            self._lookups.refuse_datagram(self._target)
        return True

    def _send(self, reply: bytes) -> None:
        with suppress(OSError):  # as over UDP, a reply that nobody takes is lost
            self._ours.send(reply, socket.MSG_DONTWAIT)


def _write_address(request: Notification, index: int, address: bytes) -> None:
    """Fills in an address, whose length is at the next argument."""
    [room] = _LENGTH.unpack(request.read(index + 1, _LENGTH.size))
    request.write(index, address[:room])
    request.write(index + 1, _LENGTH.pack(len(address)))
