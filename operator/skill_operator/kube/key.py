"""The key from which runner tokens are derived. The controller makes it, since Helm cannot."""

import asyncio
import base64
import logging
import secrets

from skill_operator.api.names import KEY_SECRET
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import SECRET

log = logging.getLogger(__name__)


async def platform_key(client: Client, namespace: str, *, create: bool = False) -> bytes:
    while True:
        try:
            secret = await client.get(SECRET, namespace, KEY_SECRET)
            if not secret and create:
                metadata = {"namespace": namespace, "name": KEY_SECRET}
                body = SECRET.new(metadata, stringData={"key": secrets.token_hex()}, immutable=True)
                secret = await client.create(SECRET, body)
            if secret:
                return base64.b64decode(secret["data"]["key"])
        except ApiError as error:
            log.warning("cannot read the Secret %s: %s", KEY_SECRET, error)
        await asyncio.sleep(0.5)
