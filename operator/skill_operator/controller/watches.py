"""Feeds the cache. kopf is the watch layer, and no more: it stores nothing on any object."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any

import kopf

from skill_operator.api import names
from skill_operator.controller.audit import DeadWatch, audit
from skill_operator.controller.cache import Cache
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.store import Follower, Store

log = logging.getLogger(__name__)

AUDIT_SECONDS = 45
_CATCH_UP_SECONDS = 60


class Watches:
    def __init__(self, client: Client, cache: Cache, namespaces: list[str]) -> None:
        self._client, self._namespaces = client, namespaces
        self._stores = [store for store in cache.stores if store not in cache.by_metadata]
        # kopf cannot watch metadata alone.
        self._followers = [
            Follower(client, store, namespace, metadata_only=True)
            for store in cache.by_metadata
            for namespace in namespaces or [""]
        ]
        self._followers.append(Follower(client, cache.locator.slices, "default"))
        self._relisted = asyncio.Event()
        self.synced = asyncio.Event()

    async def run(self) -> None:
        followers = (follower.run() for follower in self._followers)
        await asyncio.gather(self._run_kopf(), self._audit_forever(), *followers)

    async def _run_kopf(self) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.persistence.finalizer = f"{names.GROUP}/never-added"
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.queueing.idle_timeout = 0.5
        settings.watching.chunk_size = 100
        settings.watching.connect_timeout = 10
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            client = self._client
            return kopf.AiohttpSession(server=client.server, aiohttp_session=client.session())

        for store in self._stores:
            group, _, version = store.kind.api_version.rpartition("/")
            resource = group, version, store.kind.plural
            kopf.on.event(*resource, id=store.kind.plural, registry=registry)(self._handler(store))
            if store.selector:
                settings.watching.label_selectors[resource] = store.selector

        # `kopf.operator` would also wait for, and then cancel, every other task of the process.
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )
        ended, _running = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        # kopf takes over SIGTERM, so this is also how the leader stops.
        for task in ended:
            task.result()
        raise asyncio.CancelledError

    def _handler(self, store: Store) -> Callable[..., Coroutine[None, None, None]]:
        async def on_event(event: Any, **_: Any) -> None:
            if event["type"] == "DELETED":
                store.remove(event["object"])
            else:
                store.put(event["object"])
            if event["type"] is None and self.synced.is_set():
                self._relisted.set()

        return on_event

    async def _audit_forever(self) -> None:
        for follower in self._followers:
            await follower.synced.wait()
        while True:
            self._relisted.clear()
            try:
                for store in self._stores:
                    await audit(self._client, store, self._namespaces, _CATCH_UP_SECONDS)
            except ApiError as error:
                log.warning("cannot compare the cache with the cluster: %s", error)
            else:
                self.synced.set()
            if max(follower.stale_seconds for follower in self._followers) > _CATCH_UP_SECONDS:
                raise DeadWatch("a watch of metadata keeps failing")
            with contextlib.suppress(TimeoutError):
                pause = AUDIT_SECONDS if self.synced.is_set() else 1
                await asyncio.wait_for(self._relisted.wait(), pause)
