"""Makes the key, which Helm cannot, and replaces it when its Secret is deleted.

The earlier key stays in use until every pod has rolled to the new one, and is then retired.
"""

import hashlib
import logging
import secrets
import time
from collections.abc import Callable

from skill_operator.api import names
from skill_operator.base.signing import sign
from skill_operator.controller.cache import Cache
from skill_operator.kube.client import KubeClient
from skill_operator.kube.keyring import (
    ONLY_KEY_ANNOTATION,
    Keyring,
    encode,
    encode_previous,
    has_only_key,
    only_key_mark,
    stored_keys,
)
from skill_operator.kube.kinds import SECRET, Object, key_of, label
from skill_operator.kube.store import Store

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 5
"""Time for a Job or a pod that was made with the earlier key to reach the cache."""


def holds_another_key(pod: Object, revisions: Store, keys: list[bytes]) -> bool:
    """True for a Deployment's pod that accepts a token from none of these keys."""
    revision = revisions.get(key_of(pod).namespace, label(pod, names.REVISION_LABEL) or "")
    if not revision or not pod["token_hash"] or pod["ended"] or label(pod, names.RUN_LABEL):
        return False
    tokens = (sign(key, revision["metadata"]["uid"]) for key in keys)
    return all(hashlib.sha256(token.encode()).hexdigest() != pod["token_hash"] for token in tokens)


class KeyRotation:
    def __init__(self, client: KubeClient, keyring: Keyring, cache: Cache) -> None:
        self._client, self._keyring, self._cache = client, keyring, cache
        self._key: bytes | None = None
        self._began = 0.0
        self._earlier_jobs: set[str] = set()

    async def ensure(self) -> Object:
        """Returns the Secret, made anew if it is missing, with every key that is still needed."""
        keyring = self._keyring
        secret = await keyring.refresh()
        if not secret:
            log.info("making a new key")
            data = {"key": encode(secrets.token_hex().encode())}
            data["previous"] = encode_previous(keyring.keys)
            metadata = {"namespace": keyring.namespace, "name": names.KEY_SECRET}
            secret = await self._client.create(SECRET, SECRET.new(metadata, data=data))
            keyring.take(secret)
        elif set(keyring.keys) - set(stored_keys(secret)) and not secret.get("immutable"):
            # Someone has put in a key of their own.
            secret = await self._patch(secret, previous=encode_previous(keyring.keys[1:]))
        return secret

    async def step(self, roll_pods: Callable[[], object]) -> None:
        """Needs a synced cache, since it retires the keys that no pod in the cache holds."""
        secret = await self.ensure()
        jobs = {job["metadata"]["uid"] for job in self._cache.jobs}
        if self._key != self._keyring.keys[0]:
            self._key, self._began = self._keyring.keys[0], time.monotonic()
            self._earlier_jobs = jobs
            roll_pods()
        if has_only_key(secret) or time.monotonic() - self._began < _SETTLE_SECONDS:
            return
        cache, current = self._cache, self._keyring.keys[:1]
        if jobs.isdisjoint(self._earlier_jobs) and not any(
            holds_another_key(pod, cache.revisions, current) for pod in cache.pods
        ):
            mark = {ONLY_KEY_ANNOTATION: only_key_mark(secret)}
            self._keyring.take(await self._patch(secret, mark, previous=None))
            log.info("every pod holds the current key, and no other is in use")

    async def _patch(
        self, secret: Object, annotations: Object | None = None, *, previous: str | None
    ) -> Object:
        version = secret["metadata"]["resourceVersion"]
        patch: Object = {"metadata": {"resourceVersion": version, "annotations": annotations or {}}}
        if not secret.get("immutable"):
            patch["data"] = {"previous": previous}
        return await self._client.patch(SECRET, *key_of(secret), patch)
