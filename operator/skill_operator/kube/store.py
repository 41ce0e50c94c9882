"""The cache of one kind of object. Watch events and the replies to our own writes both fill it."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Kind, Object, key_of, version_of

log = logging.getLogger(__name__)

T_co = TypeVar("T_co", bound=CachedObject, covariant=True)

_TOMBSTONE_SECONDS = 300


class _Tombstone(NamedTuple):
    """Marks a deleted object, so that a late event or reply does not bring it back."""

    expires: float
    version: int
    uid: str | None
    """It is set after our own delete request, whose reply does not give the deletion's version."""

    def covers(self, body: Object) -> bool:
        metadata = body["metadata"]
        # An object that a finalizer keeps does still exist.
        requested = metadata["uid"] == self.uid and "deletionTimestamp" not in metadata
        return requested or version_of(body) <= self.version


class Store(Generic[T_co]):
    """Holds the cached form of each object. An older version never replaces a newer one.

    Objects are found by their key, or with `of` by the name that `index` gives them. By default
    that is the skill that they belong to. An object that cannot be parsed is logged, and keeps its
    last readable form if it had one.
    """

    def __init__(
        self,
        kind: Kind,
        form: type[T_co],
        *,
        selector: str = "",
        index: Callable[[T_co], str | None] = lambda cached: cached.skill,
    ) -> None:
        self.kind, self.selector = kind, selector
        self._form, self._index = form, index
        self._listeners: list[Callable[[T_co], object]] = []
        self._objects: dict[ObjectKey, T_co] = {}
        self._groups: dict[ObjectKey, dict[str, T_co]] = {}
        self._versions: dict[ObjectKey, int] = {}
        self._tombstones: OrderedDict[ObjectKey, _Tombstone] = OrderedDict()

    def subscribe(self, listener: Callable[[T_co], object]) -> None:
        """After each change, the listener is called with the old form and then with the new one."""
        self._listeners.append(listener)

    def __iter__(self) -> Iterator[T_co]:
        return iter(list(self._objects.values()))

    def get(self, namespace: str, name: str) -> T_co | None:
        return self._objects.get(ObjectKey(namespace, name))

    def of(self, group: ObjectKey) -> list[T_co]:
        """Returns the objects in the group's namespace that are indexed under its name."""
        return list(self._groups.get(group, {}).values())

    def has_seen(self, key: ObjectKey, version: int) -> bool:
        """Returns whether this version has been put, readable or not, or has been overtaken."""
        return self._version(key) >= version or key in self._tombstones

    def _version(self, key: ObjectKey) -> int:
        tombstone = self._tombstones.get(key)
        return self._versions.get(key, tombstone.version if tombstone else -1)

    def take_event(self, event_type: str | None, body: Object) -> None:
        """Takes one watch event. A listed object has no event type."""
        if event_type != "DELETED":
            self.put(body)
        elif version_of(body) >= self._version(key_of(body)):
            # The object may only have left the selector, so a later version can bring it back.
            self._mark_deleted(key_of(body), version_of(body))

    def put(self, body: Object) -> None:
        key = key_of(body)
        tombstone = self._tombstones.get(key)
        if version_of(body) <= self._version(key) or (tombstone and tombstone.covers(body)):
            return
        self._versions[key] = version_of(body)
        try:
            new = self._form.parse(body)
            self._index(new)
        except Exception as error:
            # The error's text may quote a call's input.
            cause = type(error).__name__
            log.error("cannot read the %s %s: %s", self.kind.name, "/".join(key), cause)
            old = self._objects.get(key)
            if old and old.uid != body["metadata"]["uid"]:
                self._replace(key, None)
        else:
            self._replace(key, new)

    def remove(self, metadata: Metadata) -> None:
        """Forgets an object that this process has asked the API server to delete."""
        key = metadata.key
        old = self._objects.get(key)
        if not old or old.uid == metadata.uid:
            self._mark_deleted(key, max(metadata.version, self._version(key)), metadata.uid)

    def retain(self, namespace: str, present: set[ObjectKey], listed_at: int) -> None:
        """Forgets the objects that a complete list did not hold, whose deletion was missed."""
        for key, version in list(self._versions.items()):
            if namespace in ("", key.namespace) and key not in present and version <= listed_at:
                self._mark_deleted(key, listed_at)

    def clear(self, namespace: str) -> None:
        """Forgets a namespace whose objects may still exist."""
        for key in [key for key in self._versions if key.namespace == namespace]:
            del self._versions[key]
            self._replace(key, None)

    def _mark_deleted(self, key: ObjectKey, version: int, uid: str | None = None) -> None:
        now, tombstones = time.monotonic(), self._tombstones
        tombstones[key] = _Tombstone(now + _TOMBSTONE_SECONDS, version, uid)
        tombstones.move_to_end(key)
        while next(iter(tombstones.values())).expires < now:
            tombstones.popitem(last=False)
        self._versions.pop(key, None)
        self._replace(key, None)

    def _replace(self, key: ObjectKey, new: T_co | None) -> None:
        old = self._objects.pop(key, None)
        if old and (name := self._index(old)):
            group = ObjectKey(key.namespace, name)
            del self._groups[group][key.name]
            if not self._groups[group]:
                del self._groups[group]
        if new:
            self._objects[key] = new
            if name := self._index(new):
                self._groups.setdefault(ObjectKey(key.namespace, name), {})[key.name] = new
        for cached in filter(None, (old, new)):
            for listener in self._listeners:
                try:
                    listener(cached)
                except Exception:
                    log.exception("cannot act on the %s %s", self.kind.name, "/".join(key))
