"""The list-and-watch loop that fills a store."""

import asyncio
import logging
import time
from typing import Self

from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import key_of, version_of
from skill_operator.kube.store import Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
FORBIDDEN_SECONDS = 60
"""A namespace that stays forbidden for this long is forgotten. A shorter refusal may come from an
API server that is starting."""
_FORBIDDEN_AT_START_SECONDS = 3


async def fill(
    client: KubeClient, store: Store[CachedObject], namespace: str, *, metadata_only: bool = False
) -> str:
    """Makes the store agree with a fresh list, and returns the list's resourceVersion."""
    present = set()
    async for page in client.pages(
        store.kind, namespace, store.selector, metadata_only=metadata_only
    ):
        for body in page["items"]:
            present.add(key_of(body))
            store.put(body)
    store.retain(namespace, present, version_of(page))
    return str(version_of(page))


class Informer:
    """Keeps a store current for one namespace, or for all.

    An `optional` namespace may be deleted, and our rights with it. It then counts as synced and
    empty, and is listed again once the rights are back.
    """

    def __init__(
        self,
        client: KubeClient,
        store: Store[CachedObject],
        namespace: str,
        *,
        metadata_only: bool = False,
        optional: bool = False,
    ) -> None:
        self._client, self._store, self.namespace = client, store, namespace
        self._metadata_only, self._optional = metadata_only, optional
        self._broken_since: float | None = None
        self._forbidden_since: float | None = None
        self.synced = asyncio.Event()

    @classmethod
    def for_each(
        cls,
        client: KubeClient,
        store: Store[CachedObject],
        namespaces: list[str],
        *,
        metadata_only: bool = False,
    ) -> list[Self]:
        """Followers for the chart's `namespaces`, where an empty list means the whole cluster."""
        return [
            cls(client, store, namespace, metadata_only=metadata_only, optional=bool(namespace))
            for namespace in namespaces or [""]
        ]

    @property
    def stale_seconds(self) -> float:
        return time.monotonic() - self._broken_since if self._broken_since else 0

    @property
    def forbidden(self) -> bool:
        return self._forbidden_since is not None

    async def run(self) -> None:
        while True:
            try:
                since = await fill(
                    self._client, self._store, self.namespace, metadata_only=self._metadata_only
                )
                self._broken_since = self._forbidden_since = None
                self.synced.set()
                await self._watch(since)
            except Exception as error:
                status = error.status if isinstance(error, ApiError) else None
                if status == 410:
                    continue
                if not (status == 403 and self.forbidden):
                    log.warning("cannot watch %s: %s", self._store.kind.plural, error)
                if status == 403 and self._optional:
                    self._note_forbidden()
                else:
                    self._broken_since = self._broken_since or time.monotonic()
                await asyncio.sleep(_RETRY_SECONDS)

    def _note_forbidden(self) -> None:
        now = time.monotonic()
        self._broken_since, self._forbidden_since = None, self._forbidden_since or now
        if now - self._forbidden_since >= _FORBIDDEN_AT_START_SECONDS:
            self.synced.set()
        if now - self._forbidden_since >= FORBIDDEN_SECONDS:
            self._store.clear(self.namespace)

    async def _watch(self, since: str) -> None:
        store = self._store
        while True:
            async for change, body in self._client.watch(
                store.kind,
                self.namespace,
                since,
                metadata_only=self._metadata_only,
                labelSelector=store.selector,
            ):
                since = body["metadata"]["resourceVersion"]
                if change == "DELETED":
                    store.deleted(body)
                elif change != "BOOKMARK":
                    store.put(body)
