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
_CERTIFICATE, _PRIVATE_KEY = FOLDER / "tls.crt", FOLDER / "tls.key"


def tls_server(app: ASGIApp) -> Server:
    return Server(app, ssl_certfile=_CERTIFICATE, ssl_keyfile=_PRIVATE_KEY, lifespan="off")


async def keep_certificate_current(server: Server) -> None:
    """Loads each new certificate. The kubelet swaps the link `..data` when the Secret changes."""
    loaded = FOLDER.joinpath("..data").resolve()
    while True:
        await asyncio.sleep(5)
        version, context = FOLDER.joinpath("..data").resolve(), server.config.ssl
        if version == loaded or not context:
            continue
        loaded = version
        files = version / _CERTIFICATE.name, version / _PRIVATE_KEY.name
        try:
            # The files are tried on a spare context, since a failed load spoils the context.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(*files)
            context.load_cert_chain(*files)
        except OSError as error:
            log.error("the new certificate is unusable, so the old one stays: %s", error)
