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
        try:
            _, signature, encoded, file = request.scope["raw_path"].decode().split("/")
            url = f"{base64.urlsafe_b64decode(encoded).decode()}/{file}"
            accepted = (url_signature(key, url).encode() for key in runner_client.signing_keys)
            genuine = any(hmac.compare_digest(signature.encode(), each) for each in accepted)
        except ValueError:
            genuine = False
        if not genuine:
            return Response(status_code=403)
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
