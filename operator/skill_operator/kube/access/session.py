"""Opens the HTTP sessions that reach an API server. Every request, of any kind, passes here."""

import ssl
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.request import getproxies_environment

import aiohttp
from yarl import URL

from skill_operator.base.network import environment_proxy
from skill_operator.kube.access.credentials import (
    CredentialError,
    Fetch,
    KubeCredential,
    RenewedCredential,
)


class NoCredential(aiohttp.ClientConnectionError):
    """A CredentialError, in the form that those who use a session already handle."""


class ApiAccess:
    """`configuration` is the library's. Without `fetch`, it also supplies the token."""

    def __init__(
        self,
        configuration: Any,
        fetch: Fetch | None = None,
        impersonation: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._configuration, self._impersonation = configuration, impersonation
        self.server = str(configuration.host)
        self._origin = _origin(URL(self.server))
        self.credentials = RenewedCredential(fetch or self._configured_token)
        self._certificate: str | None = None
        self._tls = self._tls_context(None)

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        # Searching the environment anew would be a third of what a request costs.
        by_proxy = partial(environment_proxy, proxies=getproxies_environment())
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"User-Agent": "skill-operator"},
            middlewares=[*middlewares, by_proxy, self._authenticate],
            proxy=self._configuration.proxy,
            read_bufsize=2**21,
        )

    async def _configured_token(self) -> KubeCredential:
        # It is kept only briefly, since the library knows when to read a pod's token again.
        token = await self._configuration.get_api_key_with_prefix("BearerToken")
        return KubeCredential(token, expires_at=time.time() + 2)

    async def _authenticate(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if _origin(request.url) != self._origin:
            return await send(request)  # A redirect must not take the credential elsewhere.
        request.server_hostname = self._configuration.tls_server_name
        for name, _ in self._impersonation:
            request.headers.popall(name, None)
        request.headers.extend(self._impersonation)

        used = await self._sign(request)
        response = await send(request)
        if not _refuses_credential(response):
            return response
        self.credentials.discard(used)
        if request.body and not isinstance(request.body, aiohttp.BytesPayload):
            return response  # A stream cannot be sent twice.
        response.close()
        await self._sign(request)
        return await send(request)

    async def _sign(self, request: aiohttp.ClientRequest) -> KubeCredential:
        try:
            credential = await self.credentials.current()
            if credential.certificate != self._certificate:
                self._tls = self._tls_context(credential.certificate)
                self._certificate = credential.certificate
        except CredentialError as error:
            raise NoCredential(str(error)) from error
        except ssl.SSLError as error:
            raise NoCredential(f"the plugin's certificate cannot be used: {error}") from error
        if credential.authorization:
            request.headers["Authorization"] = credential.authorization
        # The pool keeps connections apart by context, so none is used with an old certificate.
        request._ssl = self._tls
        return credential

    def _tls_context(self, certificate: str | None) -> ssl.SSLContext:
        configuration = self._configuration
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        # Python 3.13's strict mode rejects the CAs of older EKS clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not configuration.verify_ssl:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
                print(certificate, file=file, flush=True)
                context.load_cert_chain(file.name)
        elif configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
        return context


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _refuses_credential(response: aiohttp.ClientResponse) -> bool:
    """Tells the API server's 401 from that of a gateway behind its proxy, which has a challenge."""
    is_from_behind = "/proxy/" in response.url.path and "WWW-Authenticate" in response.headers
    return response.status == 401 and not is_from_behind
