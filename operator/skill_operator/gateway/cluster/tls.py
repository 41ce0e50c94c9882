"""Serves TLS from a mounted Secret, and takes up a renewed certificate with no restart."""

import asyncio
import logging
import ssl
from pathlib import Path

from starlette.types import ASGIApp

from skill_operator.gateway.app import Server

log = logging.getLogger(__name__)

FOLDER = Path("/etc/skill-gateway/tls")
PORT = 8443
_CERTIFICATE, _KEY = FOLDER / "tls.crt", FOLDER / "tls.key"


def tls_server(app: ASGIApp) -> Server:
    return Server(app, ssl_certfile=_CERTIFICATE, ssl_keyfile=_KEY, lifespan="off")


async def keep_certificate_current(server: Server) -> None:
    loaded = FOLDER.joinpath("..data").resolve()
    while True:
        await asyncio.sleep(5)
        version = FOLDER.joinpath("..data").resolve()
        if version != loaded and (context := server.config.ssl):
            loaded, pair = version, (version / _CERTIFICATE.name, version / _KEY.name)
            try:
                # A failed load would spoil the context in use.
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*pair)
                context.load_cert_chain(*pair)
            except OSError as error:
                log.error("the new certificate is unusable, so the old one stays: %s", error)
