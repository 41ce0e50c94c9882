"""Puts real keys into a request, and knows what must therefore be masked in the reply."""

import asyncio
import base64
import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from skill_operator.egress.connection import Failed, HostConnection
from skill_operator.egress.masking import Hidden, hide, hide_key
from skill_operator.egress.messages import Headers, without
from skill_operator.egress.oauth import Token, fetch_token
from skill_operator.egress.upstream import Upstream
from skill_operator.runner.network.rules import CredentialRule

_KEPT_VERSIONS = 4
"""A host may repeat a key that has been rotated, or a token that has been renewed."""
_TOKEN = "the token"
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")


@dataclass
class Outgoing:
    """The parts of a request that credentials change."""

    target: bytes
    headers: Headers
    hidden: list[Hidden] = field(default_factory=list)
    tokens: list[bytes] = field(default_factory=list)


class Credentials:
    def __init__(self, folder: Path, upstream: Upstream, is_local: bool) -> None:
        self._folder, self._upstream, self._is_local = folder, upstream, is_local
        self._seen: dict[object, dict[bytes, None]] = defaultdict(dict)
        self._tokens: dict[object, Token] = {}
        self._fetching: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def apply(
        self, connection: HostConnection, granted: list[CredentialRule], request: Outgoing
    ) -> None:
        """Adds the credentials of the grants that allow the request. It hides all the host's."""
        for credential in granted:
            if credential.token_url:
                token, name = await self._token(connection, credential), _header(credential)
                request.headers = [
                    *without(request.headers, name.lower()),
                    (name, b"Bearer " + token),
                ]
                request.tokens.append(token)
            elif credential.query:
                self._fill_query(credential, request)
            else:
                self._fill_header(credential, request)
        for credential in connection.credentials:
            request.hidden += self._hidden(credential)

    def _hidden(self, credential: CredentialRule) -> list[Hidden]:
        with suppress(Failed):  # a host may repeat a key that this request does not carry
            self._read(credential)
        identity, shown = _identity(credential), credential.placeholder.encode() or b"***"
        values = *self._seen[identity, credential.keys[-1]], *self._seen[identity, _TOKEN]
        return [hidden for value in values for hidden in hide_key(value, shown)]

    def forget(self, tokens: list[bytes]) -> None:
        """Drops tokens that a host has refused before their time."""
        self._tokens = {key: each for key, each in self._tokens.items() if each.value not in tokens}

    def _fill_query(self, credential: CredentialRule, request: Outgoing) -> None:
        path, _, query = request.target.partition(b"?")
        name = quote(credential.query or "", safe="").encode() + b"="
        pairs, asked = query.split(b"&"), name + credential.placeholder.encode()
        if asked in pairs:
            pairs[pairs.index(asked)] = name + quote(self._read(credential)[0], safe="").encode()
            request.target = path + b"?" + b"&".join(pairs)

    def _fill_header(self, credential: CredentialRule, request: Outgoing) -> None:
        placeholder, wanted = credential.placeholder.encode(), _header(credential).lower()
        for index, (name, value) in enumerate(request.headers):
            if name.lower() != wanted:
                continue
            scheme, _, encoded = value.partition(b" ")
            if placeholder in value:
                value = value.replace(placeholder, self._read(credential)[0], 1)
            elif scheme.lower() == b"basic" and placeholder in (login := _decoded(encoded)):
                real = base64.b64encode(login.replace(placeholder, self._read(credential)[0], 1))
                value = b"Basic " + real
                request.hidden.append(hide(real, encoded))
            request.headers[index] = name, value

    async def _token(self, connection: HostConnection, credential: CredentialRule) -> bytes:
        identity = _identity(credential)
        async with self._fetching[identity]:
            client, token = self._read(credential), self._tokens.get(identity)
            if not token or token.client != client or time.time() >= token.renew_at:
                token = await fetch_token(self._upstream, connection, credential, client)
                self._tokens[identity] = token
                self._remember(credential, _TOKEN, token.value)
            return token.value

    def _read(self, credential: CredentialRule) -> tuple[bytes, ...]:
        """Reads the credential's keys anew, so that a rotation needs no restart."""
        values = []
        for key in credential.keys:
            value, what = b"", f"The key `{key}` of the Secret {credential.secret}"
            if self._is_local:
                what = f"The variable {credential.variables[key]} of --env-file"
            with suppress(OSError):
                value = (self._folder / credential.secret / key).read_bytes().strip()
            if not value:
                raise Failed("no_key", f"{what} is missing or empty.")
            if _CONTROL.search(value):
                raise Failed("no_key", f"{what} has a line break or another control character.")
            self._remember(credential, key, value)
            values.append(value)
        return tuple(values)

    def _remember(self, credential: CredentialRule, name: str, value: bytes) -> None:
        versions = self._seen[_identity(credential), name]
        versions.pop(value, None)
        versions[value] = None
        if len(versions) > _KEPT_VERSIONS:
            del versions[next(iter(versions))]


def misplaced(
    credential: CredentialRule, request: Outgoing, *, tls: bool, is_granted: bool
) -> str | None:
    """Says why the host gets a placeholder, if it does. Its own answer would only be a 401."""
    placeholder = credential.placeholder.encode()
    parts = request.target, *(value for _, value in request.headers)
    if not placeholder or not any(placeholder in part for part in parts):
        return None
    if not tls:
        where = "over HTTPS"
    elif not is_granted:
        where = "in requests that its own entry of `network` allows"
    elif credential.query:
        where = f"as the parameter {credential.query}"
    else:
        where = f"in the header {_header(credential).decode()}"
    return f"A request kept the placeholder in {credential.env}. It is replaced only {where}."


def _identity(credential: CredentialRule) -> object:
    return (
        credential.secret,
        credential.key,
        credential.token_url,
        credential.audience,
        *credential.scopes,
    )


def _header(credential: CredentialRule) -> bytes:
    return (credential.header or "Authorization").encode()


def _decoded(text: bytes) -> bytes:
    with suppress(ValueError):
        return base64.b64decode(text)
    return b""
