"""Creates the signing key, which Helm cannot do, and replaces it when its Secret is deleted.

The earlier key stays in use until every pod has rolled to the new one, and is then retired.
"""

import logging
import secrets
import time
from collections.abc import Callable

from skill_operator.api import names
from skill_operator.base.signing import hashed_token
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.warm_pod import token_subject
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.cached.pod import CachedPod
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
from skill_operator.kube.kinds import SECRET, Object
from skill_operator.kube.store import Store

log = logging.getLogger(__name__)

_SETTLE_SECONDS = 5
"""A Job or a pod that was made with the earlier key has this long to reach the cache."""


def holds_another_key(
    pod: CachedPod, revisions: Store[CachedObject], signing_keys: list[bytes]
) -> bool:
    """Says whether a serving pod was made with none of these keys. A Job's pod never counts."""
    revision = revisions.get(pod.key.namespace, pod.label(names.REVISION_LABEL) or "")
    if not revision or not pod.token_hash or pod.ended or pod.label(names.RUN_LABEL):
        return False
    subject = token_subject(*pod.key) if pod.label(names.WARM_LABEL) else revision.uid
    return all(hashed_token(key, subject) != pod.token_hash for key in signing_keys)


class KeyRotation:
    def __init__(self, client: KubeClient, keyring: Keyring, cache: Cache) -> None:
        self._client, self._keyring, self._cache = client, keyring, cache
        self._signing_key: bytes | None = None
        self._changed_at = 0.0
        self._earlier_jobs: set[str] = set()
        """The UIDs of the Jobs that existed when the signing key last changed."""

    async def ensure(self) -> Object:
        """Makes sure that the Secret exists and holds every key still in use, and returns it."""
        keyring = self._keyring
        secret = await keyring.refresh()
        if not secret:
            log.info("making a new key")
            data = {"key": encode(secrets.token_hex().encode())}
            data["previous"] = encode_previous(keyring.signing_keys)
            metadata = {"namespace": keyring.namespace, "name": names.KEY_SECRET}
            secret = await self._client.create(SECRET, SECRET.new(metadata, data=data))
            keyring.take(secret)
        elif set(keyring.signing_keys) - set(stored_keys(secret)) and not secret.get("immutable"):
            # Someone has put in a key of their own.
            secret = await self._patch(secret, previous=encode_previous(keyring.signing_keys[1:]))
        return secret

    async def step(self, roll_pods: Callable[[], object]) -> None:
        """Rolls the pods after the key has changed, and retires the keys that no pod holds.

        The cache must be synced, since that is where the pods are looked up.
        """
        secret = await self.ensure()
        if self._signing_key != self._keyring.signing_keys[0]:
            self._signing_key, self._changed_at = self._keyring.signing_keys[0], time.monotonic()
            self._earlier_jobs = {job.uid for job in self._cache.jobs}
            roll_pods()
        if has_only_key(secret) or time.monotonic() - self._changed_at < _SETTLE_SECONDS:
            return
        if not self._earlier_key_in_use():
            mark = {ONLY_KEY_ANNOTATION: only_key_mark(secret)}
            self._keyring.take(await self._patch(secret, mark, previous=None))
            log.info("every pod holds the current key, and no other is in use")

    def _earlier_key_in_use(self) -> bool:
        cache, current = self._cache, self._keyring.signing_keys[:1]
        if any(job.uid in self._earlier_jobs for job in cache.jobs):
            return True
        return any(holds_another_key(pod, cache.revisions, current) for pod in cache.pods)

    async def _patch(
        self, secret: Object, annotations: Object | None = None, *, previous: str | None
    ) -> Object:
        patch: Object = {"metadata": {"annotations": annotations or {}}}
        if not secret.get("immutable"):
            patch["data"] = {"previous": previous}
        return await self._client.patch_if_unchanged(SECRET, Metadata.parse(secret), patch)
