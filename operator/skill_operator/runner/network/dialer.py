"""Connects a call's TCP socket: to the address that it asked for, to the proxy, or to nothing.

The runner connects its own copy of the socket, to an address that it has read once and judged. So
no other thread of the call can change the address, and the socket keeps its options.
"""

import errno
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from ..sandbox.kernel import failure
from . import socket_address
from .addresses import Address, parse
from .dns.lookups import Lookups
from .dns.resolver import Resolver
from .peers import PeersUnknown
from .proxy_link import ProxyLink
from .reach import AddressRefused, Reach
from .rules import API_HOST, API_PORT, Rules
from .traffic import Attempt, AttemptOutcome, CallTraffic, address_grant, endpoint, to_allow

_LOOPBACK = parse("127.0.0.1")
_ACCEPT_SECONDS = 2
_NO_CALL = "Skills and models are for a call itself, and not for an import or a pre-check."
_PEER_PORTS = "If it is a peer already, check the port: a grant lists the pods', not the Service's."


class _Refused(Exception):
    def __init__(self, reason: str, why: str) -> None:
        self.reason, self.why = reason, why


class _NoProxy(Exception):
    """The proxy does not answer, and no connection to a host is made without it."""


class Dialer:
    def __init__(self, rules: Rules, resolver: Resolver, proxy: ProxyLink) -> None:
        self._rules, self._resolver, self._proxy = rules, resolver, proxy
        self._reach = Reach(rules)
        self._listener = socket.create_server((str(_LOOPBACK), 0))
        self._listener.settimeout(_ACCEPT_SECONDS)
        self._accepting = threading.Lock()

    def dial(
        self,
        own: socket.socket,
        target: tuple[Address, int],
        traffic: CallTraffic,
        lookups: Lookups,
        tree: str,
    ) -> int:
        """Returns the errno of `connect`, or 0. The proxy names `tree` in its reports."""
        address, port = target
        host = lookups.name_of(address)
        by_name = bool(self._resolver.host_behind(address))
        is_mocked = traffic.mocks is not None
        judged = "" if by_name else str(address)
        try:
            if self._resolver.is_server(address, port):
                return self._connect_here(own, lambda far: lookups.serve_stream(far.dup(), address))
            if (str(address), port) == (API_HOST, API_PORT):
                if not (take := traffic.api):
                    raise _Refused("no_call", _NO_CALL)
                return self._connect_here(own, lambda far: take(far.dup()))
            mocks_it = is_mocked and self._rules.dials_addresses
            if by_name and (mocks_it or self._rules.for_host(host, port)):
                call = {"mocks": traffic.mocks, "tree": tree, "labels": traffic.labels}
                return self._through_proxy(own, host=host, port=port, **call)
            if by_name:
                target = self._find(own, host, port)
            else:
                self._judge(host, address, port, is_mocked=is_mocked)
        except _Refused as refusal:
            note = f"The connection to {endpoint(host, port)} was refused. {refusal.why}"
            traffic.record(
                Attempt(host, port, AttemptOutcome.REFUSED, refusal.reason, note, judged)
            )
            return errno.EACCES
        except _NoProxy:
            note = f"The connection to {endpoint(host, port)} failed: its proxy is not running."
            traffic.record(Attempt(host, port, AttemptOutcome.FAILED, "no_proxy", note))
            return errno.ECONNREFUSED
        except PeersUnknown as error:
            note = f"The connection to {endpoint(host, port)} could not be judged: {error}."
            traffic.record(
                Attempt(host, port, AttemptOutcome.FAILED, "peers_unknown", note, judged)
            )
            return errno.EHOSTUNREACH
        traffic.record(Attempt(host, port, AttemptOutcome.ALLOWED, address=judged))
        return _connect(own, *target)

    def _judge(self, host: str, address: Address, port: int, *, is_mocked: bool) -> None:
        if is_mocked:
            raise _Refused("no_mock", "An example with mocks reaches only those, by their names.")
        if not self._reach.by_address(address, port):
            raise self._refusal(host, address, port)

    def _find(self, own: socket.socket, host: str, port: int) -> tuple[Address, int]:
        """Resolves a name that has a stand-in but no grant, as one with `--connect-to` may."""
        if not any(peer.has_port(port) for peer in self._rules.peers):
            raise _Refused("no_grant", to_allow(self._rules.wanted_for(host, port).as_written()))
        try:
            found = self._reach.resolve(host, port, self._reach.by_address)
        except AddressRefused as refused:
            raise self._refusal(host, refused.address, port) from None
        except socket.gaierror:
            raise failure(errno.EHOSTUNREACH) from None
        return min(found, key=lambda each: own.family == socket.AF_INET and each[0].version == 6)

    def _refusal(self, host: str, address: Address, port: int) -> _Refused:
        if self._reach.is_own(address):
            return _Refused("own_pod", "No skill can reach the ports of its own pod.")
        if not self._reach.is_public(address):
            advice = to_allow(address_grant(host, str(address), port))
            if any(peer.ticket for peer in self._rules.peers):
                advice = f"{_PEER_PORTS} {advice}"
            return _Refused("private_address", f"{address} is not public. {advice}")
        is_named = host != str(address)
        grant = (
            self._rules.wanted_for(host, port).as_written()
            if is_named
            else address_grant(host, host, port)
        )
        return _Refused("no_grant", to_allow(grant))

    def _through_proxy(self, own: socket.socket, **fields: object) -> int:
        try:
            self._proxy.open()
            return self._connect_here(own, lambda far: self._proxy.hand_over(far, **fields))
        except OSError:
            raise _NoProxy from None

    def _connect_here(self, own: socket.socket, take: Callable[[socket.socket], None]) -> int:
        """Connects the socket to the runner, and lends the far end to `take`."""
        with self._accepting:
            result = _connect(own, _LOOPBACK, self._listener.getsockname()[1])
            if result not in (0, errno.EINPROGRESS):
                return result
            host, port = own.getsockname()[:2]
            while True:
                far_end, peer = self._listener.accept()
                if (parse(peer[0]), peer[1]) == (parse(host), port):
                    break
                far_end.close()  # another program of this machine has come in between
        with far_end:
            take(far_end)
        return result


def _connect(own: socket.socket, address: Address, port: int) -> int:
    if own.family == socket.AF_INET and address.version == 6:
        return errno.ENETUNREACH
    if own.family == socket.AF_INET6 and address.version == 4:
        with suppress(OSError):  # a bound socket keeps its setting
            own.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return own.connect_ex((socket_address.as_text(own.family, address), port))
