"""Feeds the cache. kopf is the watch layer, and no more: it stores nothing on any object."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

import kopf

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Handler
from skill_operator.controller.cache import Cache
from skill_operator.controller.resync import DeadWatch, resync
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.informer import FORBIDDEN_SECONDS, Informer, fill
from skill_operator.kube.nesting import cut_deep_responses
from skill_operator.kube.store import Store

log = logging.getLogger(__name__)

AUDIT_SECONDS = 45
_CATCH_UP_SECONDS = 60
_RETRY_SECONDS = 2


class _NoDiffs(kopf.DiffBaseStorage):
    """kopf's own storage copies each object and parses an annotation. An error there is fatal."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Watches:
    def __init__(self, client: KubeClient, cache: Cache, namespaces: list[str]) -> None:
        self._client, self._namespaces = client, namespaces
        # kopf cannot watch metadata alone, would hold whole lists of runs in memory, and keeps no
        # order between the events of different objects.
        by_metadata: list[Store[CachedObject]] = [cache.config_maps, cache.revisions]
        followed: list[Store[CachedObject]] = [*by_metadata, cache.runs, cache.records]
        stores: list[Store[CachedObject]] = [cache.skills, cache.policies, *cache.skill_parts]
        self._stores = [store for store in stores if store not in followed]
        self._informers = [
            informer
            for store in followed
            for informer in Informer.for_each(
                client, store, namespaces, metadata_only=store in by_metadata
            )
        ]
        self._informers.append(Informer(client, cache.api_server_endpoints, "default"))
        self._forbidden_since: dict[str, float] = {}
        self._relisted = asyncio.Event()
        self.synced = asyncio.Event()

    def is_current(self, namespace: str) -> bool:
        """False while our rights in a namespace are missing, and until it has been listed again."""
        return namespace not in self._forbidden_since and not any(
            informer.forbidden for informer in self._informers if informer.namespace == namespace
        )

    def is_lost(self, namespace: str) -> bool:
        """True once our rights in a namespace have been missing for too long to be an accident."""
        since = self._forbidden_since.get(namespace)
        return since is not None and time.monotonic() - since >= FORBIDDEN_SECONDS

    def where_current(self, handler: Handler) -> Handler:
        """Keeps a reconciler from deciding on a part of a namespace's objects."""

        async def reconcile(key: ObjectKey) -> float | None:
            return await handler(key) if self.is_current(key.namespace) else _RETRY_SECONDS

        return reconcile

    async def run(self) -> None:
        informers = (informer.run() for informer in self._informers)
        await asyncio.gather(
            self._run_kopf(), self._audit_forever(), self._retry_forbidden(), *informers
        )

    async def _run_kopf(self) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.persistence.finalizer = f"{names.GROUP}/never-added"
        settings.persistence.diffbase_storage = _NoDiffs()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.queueing.idle_timeout = 0.5
        settings.watching.chunk_size = 100
        settings.watching.connect_timeout = 10
        settings.watching.server_timeout = 300
        settings.watching.client_timeout = 330
        # By default kopf gives up, and ends every watch, when one namespace stays forbidden.
        settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
        logging.getLogger("kopf._cogs.clients.watching").addFilter(
            lambda record: "APIForbiddenError" not in record.getMessage()
        )

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = self._client.session(cut_deep_responses)
            return kopf.AiohttpSession(server=self._client.server, aiohttp_session=session)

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

    def _handler(self, store: Store[CachedObject]) -> Callable[..., Coroutine[None, None, None]]:
        async def on_event(event: Any, **_: Any) -> None:
            if event["type"] == "DELETED":
                store.deleted(event["object"])
            else:
                store.put(event["object"])
            if event["type"] is None and self.synced.is_set():
                self._relisted.set()

        return on_event

    async def _audit_forever(self) -> None:
        for informer in self._informers:
            await informer.synced.wait()
        while True:
            self._relisted.clear()
            try:
                for store in self._stores:
                    listed = self._namespaces if store.kind.namespaced else []
                    for namespace in listed or [""]:
                        await self._audit(store, namespace)
            except ApiError as error:
                log.warning("cannot compare the cache with the cluster: %s", error)
            else:
                self.synced.set()
            if max(informer.stale_seconds for informer in self._informers) > _CATCH_UP_SECONDS:
                raise DeadWatch("a watch keeps failing")
            with contextlib.suppress(TimeoutError):
                pause = AUDIT_SECONDS if self.synced.is_set() else 1
                await asyncio.wait_for(self._relisted.wait(), pause)

    async def _audit(self, store: Store[CachedObject], namespace: str) -> None:
        if namespace in self._forbidden_since:
            return
        try:
            await resync(self._client, store, [namespace], _CATCH_UP_SECONDS)
        except ApiError as error:
            if error.status != 403 or not namespace:
                raise
            log.error("the namespace %s is not served until this ends: %s", namespace, error)
            self._forbidden_since[namespace] = time.monotonic()

    async def _retry_forbidden(self) -> None:
        stores = [store for store in self._stores if store.kind.namespaced]
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            for namespace in list(self._forbidden_since):
                try:
                    for store in stores:
                        await fill(self._client, store, namespace)
                except ApiError:
                    if self.is_lost(namespace):
                        for store in stores:
                            store.clear(namespace)
                else:
                    log.info("the namespace %s is served again", namespace)
                    del self._forbidden_since[namespace]
