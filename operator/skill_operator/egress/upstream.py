"""Dials a granted host, at an address that has been judged."""

import asyncio
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohappyeyeballs

from skill_operator.egress.connection import Failed, Refused
from skill_operator.egress.stream import SocketStream
from skill_operator.runner.network.addresses import Address
from skill_operator.runner.network.peers import PeersUnknown
from skill_operator.runner.network.reach import AddressRefused, Reach, family_of
from skill_operator.runner.network.rules import Rules
from skill_operator.runner.network.traffic import endpoint

_CONNECT_SECONDS = 30
_FOUND_SECONDS = 2
_NEXT_ADDRESS_SECONDS = 0.25


class Upstream:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._reach = rules, Reach(rules)
        self._found: dict[tuple[str, int], list[tuple[Address, int]]] = {}
        """The judged addresses of the hosts that were dialled in the last moments."""
        self._found_since = 0.0
        self._tls = ssl.create_default_context()
        if rules.ca_certificates:
            self._tls.load_verify_locations(cadata=rules.ca_certificates)

    @property
    def trusted(self) -> bytes:
        """The certificates that it trusts, which a call needs for a host that is passed through."""
        system = ssl.get_default_verify_paths().cafile
        return (Path(system).read_bytes() if system else b"") + self._rules.ca_certificates.encode()

    async def connect(self, host: str, port: int, *, tls: bool) -> SocketStream:
        stream = SocketStream(await self.dial(host, port))
        try:
            if tls:
                with self._explained(host, port):
                    async with asyncio.timeout(_CONNECT_SECONDS):
                        await stream.start_tls(self._tls, host)
        except BaseException:
            stream.close()
            raise
        return stream

    async def dial(self, host: str, port: int) -> socket.socket:
        with self._explained(host, port):
            async with asyncio.timeout(_CONNECT_SECONDS):
                choices = [
                    (family_of(address), socket.SOCK_STREAM, 0, "", (str(address), its_port))
                    for address, its_port in await self._find(host, port)
                ]
                connection = await aiohappyeyeballs.start_connection(
                    choices, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
                )
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        return connection

    @contextmanager
    def _explained(self, host: str, port: int) -> Iterator[None]:
        where = endpoint(host, port)
        try:
            yield
        except AddressRefused as refused:
            message = f"The connection to {where} was refused. {refused.address} is not public."
            raise Refused("private_address", f"{message} {self._advice(host, port)}") from None
        except PeersUnknown as error:
            message = f"The connection to {where} could not be judged: {error}."
            raise Failed("peers_unknown", message) from None
        except ssl.SSLCertVerificationError as error:
            setting = "a policy's `caCertificates`" if self._rules.gateway else "SSL_CERT_FILE"
            advice, cause = f"For a private authority, set {setting}.", error.verify_message
            message = f"The certificate of {where} is not trusted: {cause.rstrip('.')}."
            raise Failed("certificate", f"{message} {advice}") from None
        except OSError as error:
            cause = error.strerror or type(error).__name__
            raise Failed("unreachable", f"{where} could not be reached: {cause}.") from None

    async def _find(self, host: str, port: int) -> list[tuple[Address, int]]:
        if time.monotonic() - self._found_since > _FOUND_SECONDS:
            self._found, self._found_since = {}, time.monotonic()
        if not (found := self._found.get((host, port))):
            found = await asyncio.to_thread(self._reach.resolve, host, port, self._reach.by_host)
            self._found[host, port] = found
        return found

    def _advice(self, host: str, port: int) -> str:
        if self._rules.gateway:
            return "A host reaches such an address only if a SkillPolicy's `network.peers` has it."
        return f"To reach it from this machine, pass --connect-to {host}:{port}:{host}:{port}"
