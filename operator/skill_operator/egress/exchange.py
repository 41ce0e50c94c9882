"""Reads each request of an opened connection, judges it, and passes it on or answers it."""

import asyncio
import json
import zlib
from contextlib import suppress
from http import HTTPStatus

import h11

from skill_operator.egress import mocks, requests, websocket
from skill_operator.egress.connection import Failed, HostConnection, Refused
from skill_operator.egress.credentials import Credentials, Outgoing, misplaced
from skill_operator.egress.masking import Inflater, KeyMask
from skill_operator.egress.messages import Headers, Side, value_of, without
from skill_operator.egress.pool import IDLE_SECONDS, HostPool
from skill_operator.egress.stream import SocketStream, cancel
from skill_operator.runner.network.rules import HostRule
from skill_operator.runner.network.traffic import Attempt, AttemptOutcome

_Head = h11.Response | h11.InformationalResponse

_SAFE_METHODS = (b"GET", b"HEAD", b"OPTIONS", b"TRACE")
_BRIEF_SECONDS = 1
_BODILESS_STATUSES = (204, 304)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class _Repeat(Exception):
    """The request had no effect, and can be sent again on a new connection or with a new token."""


class Exchanges:
    """The requests of one connection. The host is dialled only for one that is allowed."""

    def __init__(
        self,
        connection: HostConnection,
        client: SocketStream,
        pool: HostPool,
        credentials: Credentials,
        *,
        tls: bool,
    ) -> None:
        self._connection, self._client, self._tls = connection, Side(h11.SERVER, client), tls
        self._pool, self._credentials = pool, credentials
        self._is_reported = False

    async def serve(self) -> None:
        while isinstance(request := await self._next_request(), h11.Request):
            try:
                await self._answer(request)
            except Refused as problem:
                self._connection.report_problem(problem)
                body = json.dumps({"error": problem.reason, "message": str(problem)}).encode()
                headers = [(b"Content-Type", b"application/json")]
                await self._reply(request, problem.status, headers, body)
            if not self._client.next_cycle():
                return

    async def _next_request(self) -> object:
        try:
            return await self._client.receive()
        except h11.RemoteProtocolError:
            why = "a host with a credential, methods, paths or mocks takes only HTTP/1.1"
            message = f"The connection to {self._connection.endpoint} was refused: {why}."
            raise Refused("bad_request", message) from None

    async def _answer(self, request: h11.Request) -> None:
        connection = self._connection
        grants = requests.granting(connection, request)
        if connection.mocks is not None:
            mock = mocks.find(connection, request)
            connection.report(AttemptOutcome.MOCKED)
            headers = [(name.encode(), value.encode()) for name, value in mock["headers"].items()]
            await self._reply(request, mock["status"], headers, mock["body"].encode())
            return
        try:
            await self._forward(request, grants, is_repeat=False)
        except _Repeat:
            await self._forward(request, grants, is_repeat=True)

    async def _reply(
        self, request: h11.Request, status: int, headers: Headers, body: bytes
    ) -> None:
        client = self._client
        if not client.http.they_are_waiting_for_100_continue:
            while client.http.their_state is h11.SEND_BODY:  # or the sender would see a reset
                await client.receive()
        headers = without(headers, b"content-length", b"transfer-encoding")
        headers.append((b"Content-Length", b"%d" % len(body)))
        head = h11.Response(status_code=status, headers=headers, reason=_PHRASES.get(status, ""))
        client.send_whole(head, body if _has_body(request, status) else b"")
        await client.flush()

    async def _forward(self, request: h11.Request, grants: list[HostRule], is_repeat: bool) -> None:
        """Passes a request on, and its reply back."""
        connection, outgoing = self._connection, await self._outgoing(request, grants)
        may_repeat = not (is_repeat or requests.has_body(request))
        # A host may close an idle connection at any time, which only a safe request survives.
        is_safe = may_repeat and request.method in _SAFE_METHODS
        idle_for = IDLE_SECONDS if is_safe else 0 if is_repeat else _BRIEF_SECONDS
        pooled = await self._pool.take(connection, self._tls, idle_for)
        if requests.has_body(request) or requests.logs_in_the_connection(request):
            pooled.owner = connection.tree
        if not self._is_reported:
            self._is_reported = True
            connection.report(AttemptOutcome.ALLOWED)
        server, mask = pooled.side, KeyMask(outgoing.hidden)
        uploading = asyncio.create_task(self._upload(server))
        try:
            target, headers = outgoing.target, outgoing.headers
            server.send(h11.Request(method=request.method, target=target, headers=headers))
            head = await self._final_head(server, mask, may_repeat=is_safe and pooled.was_used)
            if head.status_code == 401 and outgoing.tokens:
                self._credentials.forget(outgoing.tokens)
                if may_repeat:
                    raise _Repeat
            if isinstance(head, h11.Response):
                await self._download(request, head, server, mask)
            else:
                await cancel(uploading)
                await websocket.carry(self._client, server, mask)
        finally:
            await cancel(uploading)
            if server.next_cycle():
                self._pool.give_back(pooled)
            else:
                server.stream.close()

    async def _final_head(self, server: Side, mask: KeyMask, may_repeat: bool) -> _Head:
        """Passes on interim replies. Returns the real one, or that which begins a WebSocket."""
        while True:
            try:
                head: _Head = await server.receive()
            except (OSError, h11.RemoteProtocolError):
                if may_repeat:
                    raise _Repeat from None
                raise
            if isinstance(head, h11.InformationalResponse):
                self._client.send(_masked(head, list(head.headers.raw_items()), mask))
                await self._client.flush()
            if head.status_code >= 200 or head.status_code == 101:
                return head

    async def _outgoing(self, request: h11.Request, grants: list[HostRule]) -> Outgoing:
        connection, headers = self._connection, list(request.headers.raw_items())
        if not value_of(headers, b"host"):
            headers = [(b"Host", connection.host.encode()), *without(headers, b"host")]
        # After any other upgrade, or in compressed frames, the proxy could read no more.
        if requests.is_websocket(request):
            headers = without(headers, b"sec-websocket-extensions")
        else:
            headers = without(headers, b"upgrade", b"connection", b"keep-alive")
        if request.method in (*_SAFE_METHODS, b"DELETE") and requests.has_body(request):
            # A server that ignores such a body would read it as a further request.
            headers = [*without(headers, b"connection"), (b"Connection", b"close")]
        outgoing = Outgoing(request.target, headers)
        granted = [grant.credential for grant in grants if grant.credential and self._tls]
        await self._credentials.apply(connection, granted, outgoing)
        for credential in connection.credentials:
            if note := misplaced(
                credential, outgoing, tls=self._tls, is_granted=credential in granted
            ):
                connection.send_report(Attempt(connection.host, connection.port, "", note=note))
        if outgoing.hidden:
            plain = (b"Accept-Encoding", b"identity")
            outgoing.headers = [*without(outgoing.headers, b"accept-encoding", b"te"), plain]
        return outgoing

    async def _upload(self, server: Side) -> None:
        """Streams the request's body. Then it gives the request up if the call hangs up."""
        client = self._client
        with suppress(OSError, h11.ProtocolError):
            while client.http.their_state is h11.SEND_BODY:
                if isinstance(event := await client.receive(server), h11.Data):
                    server.send(event)
            server.send(h11.EndOfMessage())
            await server.flush()
            if data := await client.stream.read():
                client.http.receive_data(data)
                return
        server.stream.abort()

    async def _download(
        self, request: h11.Request, head: h11.Response, server: Side, mask: KeyMask
    ) -> None:
        client, inflater = self._client, None
        headers = list(head.headers.raw_items())
        encoding = value_of(headers, b"content-encoding").lower()
        if mask and encoding not in (b"", b"identity") and _has_body(request, head.status_code):
            if encoding not in (b"gzip", b"deflate"):
                why = "it is compressed, so that no key can be masked in it"
                raise Failed(
                    "encoding", f"The reply of {self._connection.endpoint} was dropped: {why}."
                )
            headers, inflater = without(headers, b"content-encoding", b"content-length"), Inflater()
        client.send(_masked(head, headers, mask))
        while isinstance(event := await server.receive(client), h11.Data):
            try:
                for piece in inflater.feed(event.data) if inflater else [event.data]:
                    if masked := mask.feed(piece):
                        client.send(h11.Data(masked))
                    if inflater:
                        await client.flush()
            except zlib.error:
                raise ConnectionResetError from None
        if rest := mask.finish():
            client.send(h11.Data(rest))
        client.send(h11.EndOfMessage())
        await client.flush()


def _has_body(request: h11.Request, status: int) -> bool:
    return request.method != b"HEAD" and status not in _BODILESS_STATUSES


def _masked(head: _Head, headers: Headers, mask: KeyMask) -> _Head:
    reason = mask.whole(head.reason)
    return type(head)(status_code=head.status_code, headers=mask.headers(headers), reason=reason)
