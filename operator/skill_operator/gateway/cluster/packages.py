"""Relays wheels from the package index to skill pods, which never learn its credentials.

A pod can fetch only what the controller has locked for it: each URL carries a signature.
"""

import base64
import hmac
import logging
import ssl
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import aiohttp
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from yarl import URL

from skill_operator.api.platform import PackageIndex
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.packages.index import CA_FILE, credentials, url_signature

log = logging.getLogger(__name__)


def packages_application(runner_client: RunnerClient, index: PackageIndex) -> Starlette:
    async def relay(request: Request) -> Response:
        url = _signed_url(request.scope["raw_path"], runner_client.signing_keys)
        if not url:
            return Response(status_code=403)
        # The login goes only to the index's own scheme and host, and not to a mirror of its files.
        login = credentials() if urlsplit(url)[:2] == urlsplit(index.url)[:2] else None
        trust = ssl.create_default_context()
        if CA_FILE.exists():
            trust.load_verify_locations(CA_FILE)
        session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=60)
        )
        try:
            headers = {"Authorization": aiohttp.encode_basic_auth(*login)} if login else {}
            upstream = await session.get(
                URL(url, encoded=True), headers=headers, proxy=index.proxy or None, ssl=trust
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            await session.close()
            log.warning("cannot reach the package index: %s", type(error).__name__)
            return Response(status_code=502)

        async def body() -> AsyncIterator[bytes]:
            async with session, upstream:
                async for chunk in upstream.content.iter_any():
                    if upstream.ok:
                        yield chunk

        return StreamingResponse(body(), upstream.status)

    return Starlette(routes=[Route("/{path:path}", relay)])


def _signed_url(path: bytes, signing_keys: list[bytes]) -> str | None:
    """Returns the URL in a path of the form /SIGNATURE/FOLDER/FILE, if its signature is right."""
    try:
        _, signature, encoded_folder, file = path.decode().split("/")
        url = f"{base64.urlsafe_b64decode(encoded_folder).decode()}/{file}"
        for signing_key in signing_keys:
            if hmac.compare_digest(signature.encode(), url_signature(signing_key, url).encode()):
                return url
    except ValueError:
        pass
    return None
