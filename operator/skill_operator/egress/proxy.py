"""Takes connections from the runner, and passes each through or opens it.

`runner/network/proxy_link.py` is the other side of the link, and describes its messages.
"""

import asyncio
import json
import socket
from contextlib import closing, suppress
from pathlib import Path

import h11

from skill_operator.egress.certificates import Authority
from skill_operator.egress.connection import Failed, HostConnection, Refused
from skill_operator.egress.credentials import Credentials
from skill_operator.egress.exchange import Exchanges
from skill_operator.egress.pool import HostPool
from skill_operator.egress.stream import SocketStream
from skill_operator.egress.tunnel import TLS_HANDSHAKE, tunnel
from skill_operator.egress.upstream import Upstream
from skill_operator.runner.network.proxy_link import MESSAGE_BYTES
from skill_operator.runner.network.rules import Rules
from skill_operator.runner.network.traffic import Attempt, AttemptOutcome

CONNECTION_LIMIT = 400
_HTTP_PORT = 80
_LINK_SECONDS = 5


class Proxy:
    def __init__(self, rules: Rules, secrets: Path, state: Path) -> None:
        self._rules, self._authority, self._upstream = rules, Authority(state), Upstream(rules)
        self._credentials = Credentials(secrets, self._upstream, is_local=not rules.gateway)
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
            task = asyncio.create_task(
                self._carry(connection, SocketStream(socket.socket(fileno=fd)))
            )
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _carry(self, connection: HostConnection, client: SocketStream) -> None:
        # An error's text may quote a request with its key, so none is logged.
        with closing(client), suppress(OSError, h11.ProtocolError):
            try:
                if len(self._tasks) > CONNECTION_LIMIT:
                    message = f"The skill's calls have {CONNECTION_LIMIT} connections open already."
                    raise Failed("too_many", message)
                if connection.is_opened:
                    await self._open(connection, client)
                elif connection.port == _HTTP_PORT and await client.first_byte() != TLS_HANDSHAKE:
                    await self._open(connection, client)  # only to check the Host header
                else:
                    with await self._upstream.dial(connection.host, connection.port) as server:
                        connection.report(AttemptOutcome.ALLOWED)
                        await tunnel(connection, client.socket, server)
            except Refused as problem:
                connection.report_problem(problem)

    async def _open(self, connection: HostConnection, client: SocketStream) -> None:
        if tls := await client.first_byte() == TLS_HANDSHAKE:
            try:
                await client.start_tls(self._authority.context_for(connection.host), None)
            except OSError:
                advice = "It must name that host, and trust the certificates in $SSL_CERT_FILE."
                message = f"A program broke off TLS with {connection.endpoint}. {advice}"
                raise Failed("client_tls", message) from None
        await Exchanges(connection, client, self._pool, self._credentials, tls=tls).serve()
        await client.finish()
