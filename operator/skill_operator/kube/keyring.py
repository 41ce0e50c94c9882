"""Reads the keys from which runner tokens are derived. They are in one Secret.

Its entry `key` is the current key. During a rotation, `previous` lists the keys that pods may
still hold. A reader also remembers every key that it has seen, until the controller annotates the
Secret to say that the current key is the only one in use.
"""

import asyncio
import base64
import json
import logging
from collections.abc import Awaitable, Callable

from skill_operator.api import names
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import SECRET, Object, annotation, fingerprint

log = logging.getLogger(__name__)

ONLY_KEY_ANNOTATION = f"{names.GROUP}/only-key"
_POLL_SECONDS = 2


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def encode_previous(keys: list[bytes]) -> str:
    return encode(json.dumps({"version": 1, "keys": [encode(key) for key in keys]}).encode())


def stored_keys(secret: Object) -> list[bytes]:
    """Returns the current key and then the previous ones. Raises ValueError if they are damaged."""
    data = secret.get("data", {})
    if not data.get("key"):
        raise ValueError("it has no entry named key")
    try:
        previous = json.loads(base64.b64decode(data.get("previous") or encode_previous([])))
        return [base64.b64decode(key) for key in (data["key"], *previous["keys"])]
    except (ValueError, TypeError, KeyError):
        raise ValueError("its entry named previous cannot be read") from None


def only_key_mark(secret: Object) -> str:
    """Returns the annotation's value. It is wrong for a copied Secret, or an edited key."""
    return fingerprint([secret["metadata"]["uid"], secret["data"]["key"]])


def has_only_key(secret: Object) -> bool:
    return annotation(secret, ONLY_KEY_ANNOTATION) == only_key_mark(secret)


class Keyring:
    def __init__(self, client: KubeClient, namespace: str) -> None:
        self._client, self.namespace = client, namespace
        self.signing_keys: list[bytes] = []
        """The keys, newest first. The list is changed in place, so its holders stay current."""

    async def refresh(self) -> Object | None:
        """Reads and returns the Secret. While there is none, the keys stay as they are."""
        if secret := await self._client.get(SECRET, self.namespace, names.KEY_SECRET):
            self.take(secret)
        return secret

    def take(self, secret: Object) -> None:
        stored = stored_keys(secret)
        if has_only_key(secret):
            self.signing_keys[:] = stored[:1]
        else:
            self.signing_keys[:] = dict.fromkeys(stored + self.signing_keys)

    async def wait_for_key(self, step: Callable[[], Awaitable[object]]) -> None:
        """Repeats `step`, which must refresh the keys, until there is a key."""
        await try_once(step)
        while not self.signing_keys:
            await asyncio.sleep(0.5)
            await try_once(step)


async def poll(step: Callable[[], Awaitable[object]]) -> None:
    """Repeats a step that reads the Secret for as long as the process runs."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        await try_once(step)


async def try_once(step: Callable[[], Awaitable[object]]) -> None:
    """Takes the step, and only logs it if the Secret cannot be fetched or read."""
    try:
        await step()
    except (ApiError, ValueError) as error:
        log.warning("cannot use the Secret %s: %s", names.KEY_SECRET, error)
