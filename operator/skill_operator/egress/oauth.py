"""Gets an access token by OAuth's client-credentials grant."""

import asyncio
import base64
import json
import re
import time
from contextlib import closing
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode, urlsplit

import h11

from skill_operator.egress.connection import Failed, HostConnection, Refused
from skill_operator.egress.messages import Side
from skill_operator.egress.upstream import Upstream
from skill_operator.runner.network.rules import CredentialRule
from skill_operator.runner.network.traffic import Attempt, AttemptOutcome

_SECONDS = 10
_LONGEST_REPLY = 256 << 10
_USUAL_LIFE_SECONDS = 3600
_ERROR_CODE = re.compile(
    rb"invalid_(?:request|client|grant|scope)|unauthorized_client|unsupported_grant_type"
)
_TOKEN = re.compile(r"[!-~]+")


class Token(NamedTuple):
    value: bytes
    client: tuple[bytes, ...]
    """The id and the secret that it was given for."""
    renew_at: float


async def fetch_token(
    upstream: Upstream,
    connection: HostConnection,
    credential: CredentialRule,
    client: tuple[bytes, ...],
) -> Token:
    form = {"grant_type": "client_credentials"}
    if credential.scopes:
        form["scope"] = " ".join(credential.scopes)
    if credential.audience:
        form["audience"] = credential.audience
    basic = b"Basic " + base64.b64encode(":".join(map(quote_plus, client)).encode())
    in_form = dict(zip(credential.keys, client, strict=True))
    url, began = urlsplit(credential.token_url or ""), time.time()
    host, port = url.hostname or "", url.port or 443
    target = f"{url.path or '/'}?{url.query}".removesuffix("?")

    async def post(body: str, *more: tuple[bytes, bytes]) -> tuple[int, bytes]:
        headers = [
            (b"Host", url.netloc.encode()),
            (b"Accept", b"application/json"),
            (b"Content-Type", b"application/x-www-form-urlencoded"),
            (b"Content-Length", b"%d" % len(body)),
            *more,
        ]
        server = Side(h11.CLIENT, await upstream.connect(host, port, tls=True))
        connection.send_report(Attempt(host, port, AttemptOutcome.ALLOWED))
        with closing(server.stream):
            server.send_whole(
                h11.Request(method="POST", target=target, headers=headers), body.encode()
            )
            return await _whole_reply(server)

    try:
        async with asyncio.timeout(_SECONDS):
            status, body = await post(urlencode(form), (b"Authorization", basic))
            if status in (400, 401):  # RFC 6749 requires Basic, but many servers read only the form
                status, body = await post(urlencode({**form, **in_form}))
    except Refused as problem:
        connection.send_report(Attempt(host, port, problem.outcome, problem.reason))
        raise Failed("no_token", f"No token could be had from {host}. {problem}") from None
    except (OSError, h11.ProtocolError):
        raise Failed("no_token", f"{host} did not answer the request for a token.") from None
    try:
        fields = json.loads(body)
        value, life = fields["access_token"], float(fields.get("expires_in") or _USUAL_LIFE_SECONDS)
        if status == 200 and _TOKEN.fullmatch(value):
            return Token(value.encode(), client, began + max(0.9 * life, life - 60))
    except (ValueError, KeyError, TypeError):
        pass
    # No more of the reply is quoted, since it may repeat the client's secret.
    said = code[0].decode() if (code := _ERROR_CODE.search(body)) else "no token"
    message = f"{host} answered {status} with {said}. Check the Secret {credential.secret}"
    raise Failed("no_token", f"{message}, `token_url` and `scopes`.")


async def _whole_reply(server: Side) -> tuple[int, bytes]:
    await server.flush()
    status, body = 0, b""
    while len(body) < _LONGEST_REPLY:
        match await server.receive():
            case h11.Response(status_code=status):
                pass
            case h11.Data(data=data):
                body += data
            case h11.EndOfMessage():
                break
    return status, body
