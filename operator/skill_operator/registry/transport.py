"""Sends a request to a registry: over TLS or not, through any proxy, and with a login if asked."""

import contextlib
import json
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import aiohttp
from yarl import URL

from skill_operator.api.artifact import OciReference
from skill_operator.api.platform import Registries
from skill_operator.base.network import is_loopback, proxy_for, tls_context
from skill_operator.registry.errors import (
    NoAccess,
    NotInRegistry,
    RegistryError,
    RegistryUnreachable,
)
from skill_operator.registry.logins import Login, docker_config, find_login

_KEPT_AUTHORIZATIONS = 1000
_MOUNTS = Path("/etc/skill-registries")
_MAX_ANSWER = 2**20
_TIMEOUT = aiohttp.ClientTimeout(total=1800, sock_connect=10, sock_read=60)


@dataclass(frozen=True)
class Access:
    """How registries are reached."""

    configs: Callable[[], Iterable[Path]] = lambda: [docker_config()]
    """Lists the files that hold logins."""
    ca_file: Path | None = None
    plain_http: Collection[str] = ()
    proxies: Mapping[str, str] = field(default_factory=urllib.request.getproxies_environment)
    """The proxy for each scheme, and under `no` the hosts that need none."""
    writes: bool = False
    """Every token is for pushing too. With any other, some registries hide a new repository."""
    login_hint: str = "Log in with `docker login` or `oras login`"
    ca_hint: str = "Pass its authority with --ca-file"
    plain_hint: str = "If it has no TLS, pass --plain-http"

    @classmethod
    def of_chart(cls, values: Registries) -> Self:
        proxies = dict.fromkeys(("http", "https"), values.proxy) if values.proxy else {}
        return cls(
            lambda: sorted(_MOUNTS.glob("*.json")),
            _MOUNTS / "ca.crt",
            [host.lower() for host in values.plain_http],
            proxies | {"no": ",".join(values.no_proxy)},
            login_hint="Name a Secret for it in the chart's registries.credentialsSecrets",
            ca_hint="Put its authority in the chart's registries.caConfigMap",
            plain_hint="If it has no TLS, list it in the chart's registries.plainHttp",
        )


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise RegistryError(f"{response.url.host} sent an answer of over {limit >> 10} KiB")
    return bytes(body)


class RegistryTransport:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._plain_hosts = set(access.plain_http)
        self._authorizations: dict[str, str] = {}
        """The header that was last given for each repository."""

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, limit_per_host=16),
            requote_redirect_url=False,  # A signed URL must stay as it is.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=_TIMEOUT,
            headers={"User-Agent": "skill-operator", "Accept-Encoding": "identity"},
            auto_decompress=False,
        )

    async def aclose(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        reference: OciReference,
        path: str | URL,
        headers: Mapping[str, str] = {},
        body: Callable[[], Any] = lambda: None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields a successful response, or raises a RegistryError.

        `path` is below the repository's. `body` is called anew for each try.
        """
        repository = reference.repository

        async def send() -> aiohttp.ClientResponse:
            base = self._base(reference)
            url, own = base.join(URL(path)), {}
            # An upload may be sent on to another host, which must not learn the login.
            if url.origin() == base.origin() and repository in self._authorizations:
                own["Authorization"] = self._authorizations[repository]
            return await self._send(method, url, headers={**headers, **own}, data=body())

        try:
            try:
                response = await send()
            except aiohttp.ClientConnectorSSLError:
                if not is_loopback(self._base(reference).host or ""):
                    raise
                self._plain_hosts.add(reference.host)
                response = await send()
            if response.status == 401 and response.url.origin() == self._base(reference).origin():
                response.release()
                challenge = response.headers.get("WWW-Authenticate", "")
                answer = await self._answer(challenge, reference)
                self._authorizations.pop(repository, None)
                self._authorizations[repository] = answer
                if len(self._authorizations) > _KEPT_AUTHORIZATIONS:
                    del self._authorizations[next(iter(self._authorizations))]
                response = await send()
            async with response:
                await self._raise_for_status(response, reference)
                yield response
        except (aiohttp.ClientError, TimeoutError, ssl.SSLError) as error:
            cause = self._cause(error)
            raise RegistryUnreachable(f"{reference.host} cannot be reached: {cause}") from None

    def _base(self, reference: OciReference) -> URL:
        scheme = "http" if reference.host in self._plain_hosts else "https"
        host = "registry-1.docker.io" if reference.host == "docker.io" else reference.host
        return URL(f"{scheme}://{host}/v2/{reference.path}/")

    async def _send(self, method: str, url: URL, **options: Any) -> aiohttp.ClientResponse:
        proxy, ca_file = proxy_for(url, self._access.proxies), self._access.ca_file
        if url.scheme == "https" or method == "GET":  # A download may be redirected to TLS.
            pem = ca_file.read_text("latin-1") if ca_file and ca_file.exists() else ""
            options["ssl"] = tls_context(pem)
        return await self._session.request(method, url, proxy=proxy, **options)

    async def _answer(self, challenge: str, reference: OciReference) -> str:
        """Returns the Authorization header that a registry's challenge asks for."""
        login = await find_login(reference.host, self._access.configs())
        if not challenge.lower().startswith("bearer"):
            if not login:
                raise NoAccess(f"{reference.host} needs a login. {self._access.login_hint}")
            return login.basic
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = URL(fields.get("realm", ""))
        if realm.scheme not in ("https", self._base(reference).scheme):
            raise NoAccess(f"{reference.host} asks for a login at an address without TLS")
        scope = f"repository:{reference.path}:{'pull,push' if self._access.writes else 'pull'}"
        query = {"service": fields.get("service", ""), "scope": scope}
        async with await self._ask_for_token(realm, query, login) as response:
            await self._raise_for_status(response, reference, is_login=True)
            with contextlib.suppress(ValueError, AttributeError):
                answer = json.loads(await read_body(response, _MAX_ANSWER))
                token = answer.get("token") or answer.get("access_token")
                if token and token.isprintable():
                    return f"Bearer {token}"
        raise NoAccess(f"the token server of {reference.host} gave no token")

    async def _ask_for_token(
        self, realm: URL, query: dict[str, str], login: Login | None
    ) -> aiohttp.ClientResponse:
        if login and login.is_refresh_token:
            grant = {"grant_type": "refresh_token", "refresh_token": login.secret}
            form = query | grant | {"client_id": "skill-operator"}
            return await self._send("POST", realm, data=form, allow_redirects=False)
        headers = {"Authorization": login.basic} if login else {}
        return await self._send("GET", realm.update_query(query), headers=headers)

    async def _raise_for_status(
        self, response: aiohttp.ClientResponse, reference: OciReference, *, is_login: bool = False
    ) -> None:
        status = response.status
        if status < 300:
            return
        words = response.reason
        with contextlib.suppress(ValueError, LookupError, TypeError, RegistryError):
            words = json.loads(await read_body(response, _MAX_ANSWER))["errors"][0]["message"]
        said = f"{status} {str(words)[:200]!r}"
        if status >= 500 or status == 429:
            raise RegistryUnreachable(f"{reference.host} answered {said}")
        if status in (401, 403) or is_login:
            hint = self._access.login_hint
            raise NoAccess(f"access to {reference.repository} was refused ({said}). {hint}")
        if status == 404:
            raise NotInRegistry(f"{reference} is not in the registry")
        raise RegistryError(f"{reference.host} refused a request for {reference.path}: {said}")

    def _cause(self, error: Exception) -> str:
        """Describes an error without its URL, which may hold a signature or a proxy's password."""
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            reason = getattr(error.certificate_error, "verify_message", "it is invalid")
            return f"its certificate is not trusted ({reason}). {self._access.ca_hint}"
        if isinstance(error, aiohttp.ClientConnectorSSLError):
            return f"the TLS handshake failed. {self._access.plain_hint}"
        if isinstance(error, ssl.SSLError) and not isinstance(error, aiohttp.ClientError):
            return f"{self._access.ca_file} holds no certificate in PEM"
        if isinstance(error, aiohttp.ClientHttpProxyError):
            return f"the proxy answered {error.status}"
        if isinstance(error, aiohttp.ClientConnectorError):
            proxy = "the proxy: " if isinstance(error, aiohttp.ClientProxyConnectionError) else ""
            return f"{proxy}{error.os_error.strerror or 'the connection failed'}"
        if isinstance(error, TimeoutError):
            return "it did not answer in time"
        return f"the connection broke ({type(error).__name__})"
