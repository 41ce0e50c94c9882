"""Fills a store with a list, and keeps it current with a watch."""

import asyncio
from typing import Self

from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import key_of, version_of
from skill_operator.kube.store import Store
from skill_operator.kube.watch_state import WatchState

_RETRY_SECONDS = 1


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


class Informer(WatchState):
    """Keeps a store current for one namespace, or for all. It lists again after each failure."""

    def __init__(
        self,
        client: KubeClient,
        store: Store[CachedObject],
        namespace: str,
        *,
        metadata_only: bool = False,
        optional: bool = False,
    ) -> None:
        super().__init__(store, namespace, optional=optional)
        self._client, self._metadata_only = client, metadata_only

    @classmethod
    def for_each(
        cls,
        client: KubeClient,
        store: Store[CachedObject],
        namespaces: list[str],
        *,
        metadata_only: bool = False,
    ) -> list[Self]:
        """Returns an informer for each of the chart's `namespaces`, or one for the cluster."""
        return [
            cls(client, store, namespace, metadata_only=metadata_only, optional=bool(namespace))
            for namespace in store.kind.scopes(namespaces)
        ]

    async def run(self) -> None:
        while True:
            try:
                since = await fill(
                    self._client, self.store, self.namespace, metadata_only=self._metadata_only
                )
                self.note_current()
                await self._watch(since)
            except Exception as error:
                # The status 410 only says that the version is too old to watch from.
                if not (isinstance(error, ApiError) and error.status == 410):
                    self.note_failure(error)
                    await asyncio.sleep(_RETRY_SECONDS)

    async def _watch(self, since: str) -> None:
        while True:
            async for event_type, body in self._client.watch(
                self.store.kind,
                self.namespace,
                since,
                metadata_only=self._metadata_only,
                labelSelector=self.store.selector,
            ):
                since = body["metadata"]["resourceVersion"]
                if event_type != "BOOKMARK":
                    self.store.take_event(event_type, body)
