"""Takes connections from the runner, and passes each through or opens it.

`runner/network/proxy_link.py` is the other side of the link, and describes its messages.
"""

import asyncio
import json
import socket
import ssl
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import h11

from skill_operator.egress.certificates import Authority
from skill_operator.egress.connection import Failed, HostConnection, Refused
from skill_operator.egress.credentials import Credentials
from skill_operator.egress.exchange import Exchanges
from skill_operator.egress.pool import HostPool
from skill_operator.egress.tunnel import TLS_HANDSHAKE, tunnel
from skill_operator.egress.upstream import Streams, Upstream
from skill_operator.runner.network.proxy_link import MESSAGE_BYTES
from skill_operator.runner.network.rules import Rules
from skill_operator.runner.network.traffic import Attempt, AttemptOutcome

CONNECTION_LIMIT = 400
_HTTP_PORT = 80
_LINK_SECONDS = 5


class Proxy:
    def __init__(self, rules: Rules, secrets: Path, state: Path) -> None:
        self._rules, self._authority, self._upstream = rules, Authority(state), Upstream(rules)
        self._credentials = Credentials(secrets, self._upstream)
        self._pool = HostPool(self._upstream)
        self._trusted = state / "trusted.pem"
        self._trusted.write_bytes(self._authority.certificate + self._upstream.trusted)
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve_forever(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._rules.proxy_address.startswith("\0"):
            Path(self._rules.proxy_address).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self._rules.proxy_address)
            listener.listen()
            listener.setblocking(False)
            while True:
                link, _ = await loop.sock_accept(listener)
                link.settimeout(_LINK_SECONDS)
                with suppress(OSError), self._trusted.open("rb") as trusted:
                    socket.send_fds(link, [b"{}"], [trusted.fileno()])
                loop.add_reader(link, self._take_connection, link)

    def _take_connection(self, link: socket.socket) -> None:
        message, fds = b"", list[int]()
        with suppress(OSError):
            message, fds, _, _ = socket.recv_fds(link, MESSAGE_BYTES, 1)
        if not message:
            asyncio.get_running_loop().remove_reader(link)
            link.close()
            return
        fields = json.loads(message)

        def send_report(attempt: Attempt) -> None:
            report = {"tree": fields["tree"], "labels": fields["labels"], "attempt": attempt}
            with suppress(OSError):
                link.send(json.dumps(report).encode())

        host, port = fields["host"], fields["port"]
        grants = self._rules.for_host(host, port)
        connection = HostConnection(
            host, port, grants, fields["mocks"], fields["tree"], send_report
        )
        for fd in fds:
            task = asyncio.create_task(self._carry(connection, socket.socket(fileno=fd)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _carry(self, connection: HostConnection, far_end: socket.socket) -> None:
        # An error's text may quote a request with its key, so none is logged.
        with ExitStack() as opened, suppress(OSError, EOFError, h11.ProtocolError):
            opened.enter_context(far_end)
            try:
                if len(self._tasks) > CONNECTION_LIMIT:
                    message = f"The skill's calls have {CONNECTION_LIMIT} connections open already."
                    raise Failed("too_many", message)
                if connection.is_opened or connection.port == _HTTP_PORT:
                    await self._open(connection, far_end, opened)
                else:
                    await self._pass_through(connection, far_end)
            except Refused as problem:
                connection.report_problem(problem)

    async def _pass_through(self, connection: HostConnection, far_end: socket.socket) -> None:
        with await self._upstream.dial(connection.host, connection.port) as server:
            connection.report(AttemptOutcome.ALLOWED)
            await tunnel(connection, far_end, server)

    async def _open(
        self, connection: HostConnection, far_end: socket.socket, opened: ExitStack
    ) -> None:
        tls = await _first_byte(far_end) == TLS_HANDSHAKE
        if tls and not connection.is_opened:
            await self._pass_through(connection, far_end)
            return
        context = self._authority.context_for(connection.host) if tls else None
        try:
            client = await _streams(far_end, context, opened)
        except (ssl.SSLError, ConnectionError):
            advice = "It must name that host, and trust the certificates in $SSL_CERT_FILE."
            message = f"A program broke off TLS with {connection.endpoint}. {advice}"
            raise Failed("client_tls", message) from None
        await Exchanges(connection, client, self._pool, self._credentials, tls=tls).serve()


async def _first_byte(far_end: socket.socket) -> bytes:
    """Waits for the call's first byte, and leaves it unread."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(far_end, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(far_end)
    return far_end.recv(1, socket.MSG_PEEK)


async def _streams(
    far_end: socket.socket, tls: ssl.SSLContext | None, opened: ExitStack
) -> Streams:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    # The transport gets a copy, which it closes only when all has been sent.
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, far_end.dup(), ssl=tls)
    writer = asyncio.StreamWriter(transport, protocol, reader, loop)
    return reader, opened.enter_context(closing(writer))
