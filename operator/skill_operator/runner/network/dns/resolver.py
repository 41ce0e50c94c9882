"""Answers a call's DNS queries.

A granted host gets a stand-in address, by which the runner knows the name when the call connects.
Other names go to the real resolver only if the skill may dial addresses. Otherwise they get a
stand-in too, so that no query leaves and the refusal can name the host and the port.
"""

import hashlib
import os
import re
import socket
import threading
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import NamedTuple

from ..addresses import Address, parse
from ..reach import family_of
from ..rules import Rules
from . import messages

PORT = 53
TIMEOUT_SECONDS = 5
_STAND_IN_V4, _STAND_IN_V6 = IPv4Address("247.0.0.0"), IPv6Address("fd73:6b69:6c6c::")
_KEPT_NAMES = 4096


class _Settings(NamedTuple):
    servers: list[Address]
    first_suffix: str | None
    """The search domain that clients put after a name with dots, before they try it alone."""


def _read_settings() -> _Settings:
    text = ""
    with suppress(OSError):
        text = Path("/etc/resolv.conf").read_text(errors="replace")
    servers = []
    for server in re.findall(r"(?m)^nameserver\s+(\S+)", text):
        with suppress(ValueError):
            servers.append(parse(server))
    search = re.search(r"(?m)^search\s+(\S+)", text)
    dots = re.search(r"\bndots:(\d+)", text)
    suffix = f".{search[1].rstrip('.').lower()}" if search and dots and int(dots[1]) > 1 else None
    return _Settings(servers or [parse("127.0.0.1"), parse("::1")], suffix)


class Resolver:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._settings = rules, _read_settings()
        self._key = os.urandom(16)
        self._hosts: dict[int, str] = {}
        """The name behind each stand-in, by its number, with the least recently asked first."""
        self._lock = threading.Lock()

    @property
    def first_server(self) -> Address:
        return self._settings.servers[0]

    def is_server(self, address: Address, port: int) -> bool:
        if port == PORT and address not in self._settings.servers:
            self._settings = _read_settings()  # a laptop may have joined another network
        return port == PORT and address in self._settings.servers

    def host_behind(self, address: Address) -> str | None:
        """Returns the name for which an address stands, if it is a stand-in."""
        first = _STAND_IN_V4 if address.version == 4 else _STAND_IN_V6
        with self._lock:
            return self._hosts.get(int(address) - int(first))

    def answer(self, query: messages.Query, *, mocked: bool) -> bytes | None:
        """Returns the reply, or None if the real resolver must give it."""
        host = query.name and self._host_meant(query.name)
        is_granted = bool(host and self._rules.names(host))
        if self._rules.dials_addresses and not (is_granted or mocked):
            return None
        if not host or query.type not in (messages.A, messages.AAAA):
            return messages.reply(query, None)
        first = _STAND_IN_V4 if query.type == messages.A else _STAND_IN_V6
        return messages.reply(query, first + self._number_of(host))

    def _host_meant(self, name: str) -> str:
        """Takes off the search domain that a client in a pod tries first."""
        stem = name.removesuffix(self._settings.first_suffix or "")
        if "." in stem and (self._rules.names(stem) or not self._rules.names(name)):
            return stem
        return name

    def _number_of(self, host: str) -> int:
        # The number cannot be guessed, so that one call cannot list the names that others asked.
        number = int.from_bytes(hashlib.blake2b(host.encode(), key=self._key).digest()[:3])
        with self._lock:
            while self._hosts.get(number, host) != host:
                number = (number + 1) % (1 << 24)
            self._hosts.pop(number, None)
            self._hosts[number] = host
            if len(self._hosts) > _KEPT_NAMES:
                del self._hosts[next(iter(self._hosts))]
        return number


def ask(server: Address, message: bytes, *, stream: bool) -> bytes:
    """Sends a query to the real resolver, and waits for its reply."""
    kind = socket.SOCK_STREAM if stream else socket.SOCK_DGRAM
    with socket.socket(family_of(server), kind) as connection:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect((str(server), PORT))
        if stream:
            send_framed(connection, message)
            return receive_framed(connection)
        connection.send(message)
        return connection.recv(1 << 16)


def send_framed(connection: socket.socket, message: bytes) -> None:
    connection.sendall(len(message).to_bytes(2) + message)


def receive_framed(connection: socket.socket) -> bytes:
    """Reads one message of DNS over TCP."""

    def exactly(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (piece := connection.recv(size - len(data))):
                raise ConnectionResetError
            data += piece
        return data

    return exactly(int.from_bytes(exactly(2)))
