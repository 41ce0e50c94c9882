"""A cache of one kind of object, and the list-and-watch loop that fills it."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator

from skill_operator.api import names
from skill_operator.api.names import Key
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import Kind, Object, key_of, label, version_of

log = logging.getLogger(__name__)

_KEPT_METADATA = {"name", "namespace", "uid", "resourceVersion", "generation", "ownerReferences"}
_KEPT_METADATA |= {"creationTimestamp", "deletionTimestamp"}
TRACKING_ANNOTATION = "argocd.argoproj.io/tracking-id"


def slim(body: Object, **parts: object) -> Object:
    """An object's identity and our own labels and annotations, with the parts given."""
    metadata = body["metadata"]
    kept = {name: metadata[name] for name in _KEPT_METADATA if name in metadata}
    for section in ("labels", "annotations"):
        entries = (metadata.get(section) or {}).items()
        if ours := {k: v for k, v in entries if names.GROUP in k or k == TRACKING_ANNOTATION}:
            kept[section] = ours
    return {"metadata": kept, **parts}


def skill_of(body: Object) -> str | None:
    return label(body, names.SKILL_LABEL)


class Store:
    """Objects by key and by the skill that they belong to. A stale write never undoes a newer."""

    def __init__(
        self,
        kind: Kind,
        *,
        selector: str = "",
        shrink: Callable[[Object], Object] = slim,
        skill: Callable[[Object], str | None] = skill_of,
    ) -> None:
        self.kind, self.selector, self.skill = kind, selector, skill
        self.listeners: list[Callable[[Object], object]] = []
        """Each is called with the old and then the new form of whatever changed."""
        self._shrink = shrink
        self._objects: dict[Key, Object] = {}
        self._by_skill: dict[Key, dict[str, Object]] = {}

    def __iter__(self) -> Iterator[Object]:
        return iter(list(self._objects.values()))

    def get(self, namespace: str, name: str) -> Object | None:
        return self._objects.get((namespace, name))

    def of(self, skill: Key) -> list[Object]:
        return list(self._by_skill.get(skill, {}).values())

    def put(self, body: Object) -> None:
        old = self._objects.get(key_of(body))
        if not old or version_of(old) < version_of(body):
            self._replace(key_of(body), self._shrink(body))

    def remove(self, body: Object) -> None:
        old = self._objects.get(key_of(body))
        if old and old["metadata"]["uid"] == body["metadata"]["uid"]:
            self._replace(key_of(body), None)

    def retain(self, namespace: str, present: set[Key], listed_at: int) -> None:
        """Forgets what a list did not hold: its deletion was missed."""
        for key, body in list(self._objects.items()):
            if namespace in ("", key[0]) and key not in present and version_of(body) <= listed_at:
                self._replace(key, None)

    def _replace(self, key: Key, new: Object | None) -> None:
        old = self._objects.pop(key, None)
        if old and (skill := self.skill(old)):
            group = self._by_skill[key[0], skill]
            del group[key[1]]
            if not group:
                del self._by_skill[key[0], skill]
        if new:
            self._objects[key] = new
            if skill := self.skill(new):
                self._by_skill.setdefault((key[0], skill), {})[key[1]] = new
        for body in filter(None, (old, new)):
            for listener in self.listeners:
                listener(body)


class Follower:
    """Keeps a store current for one namespace, or for all."""

    def __init__(
        self, client: Client, store: Store, namespace: str, *, metadata_only: bool = False
    ) -> None:
        self._client, self._store, self._namespace = client, store, namespace
        self._metadata_only = metadata_only
        self._broken_since: float | None = None
        self.synced = asyncio.Event()

    @property
    def stale_seconds(self) -> float:
        return time.monotonic() - self._broken_since if self._broken_since else 0

    async def run(self) -> None:
        while True:
            try:
                await self._watch(await self._list())
            except (ApiError, ValueError) as error:
                if not (isinstance(error, ApiError) and error.status == 410):
                    log.warning("cannot watch %s: %s", self._store.kind.plural, error)
                    self._broken_since = self._broken_since or time.monotonic()
                    await asyncio.sleep(1)

    async def _list(self) -> str:
        store, present = self._store, set()
        async for page in self._client.pages(
            store.kind, self._namespace, store.selector, metadata_only=self._metadata_only
        ):
            for body in page["items"]:
                present.add(key_of(body))
                store.put(body)
        store.retain(self._namespace, present, version_of(page))
        self._broken_since = None
        self.synced.set()
        return str(version_of(page))

    async def _watch(self, since: str) -> None:
        store = self._store
        while True:
            async for change, body in self._client.watch(
                store.kind,
                self._namespace,
                since,
                metadata_only=self._metadata_only,
                labelSelector=store.selector,
            ):
                since = body["metadata"]["resourceVersion"]
                if change == "DELETED":
                    store.remove(body)
                elif change != "BOOKMARK":
                    store.put(body)
