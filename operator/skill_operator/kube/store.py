"""A cache of one kind of object."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.kinds import Kind, Object, key_of, label, version_of

log = logging.getLogger(__name__)

_KEPT_METADATA = {"name", "namespace", "uid", "resourceVersion", "generation", "ownerReferences"}
_KEPT_METADATA |= {"creationTimestamp", "deletionTimestamp"}
TRACKING_ANNOTATION = "argocd.argoproj.io/tracking-id"

_TOMBSTONE_SECONDS = 300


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


class _Tombstone(NamedTuple):
    """Marks a deleted object, so that a late event or reply does not bring it back."""

    expires: float
    version: int
    uid: str | None
    """Set after our own delete request, which does not tell the deletion's version."""

    def covers(self, body: Object) -> bool:
        metadata = body["metadata"]
        # An object that a finalizer keeps does still exist.
        requested = metadata["uid"] == self.uid and "deletionTimestamp" not in metadata
        return requested or version_of(body) <= self.version


class Store:
    """Objects by key and by the skill that they belong to. A stale write never undoes a newer.

    An object that cannot be read is logged, and keeps its last readable form if it had one.
    """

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
        self._objects: dict[ObjectKey, Object] = {}
        self._by_skill: dict[ObjectKey, dict[str, Object]] = {}
        self._versions: dict[ObjectKey, int] = {}
        self._tombstones: OrderedDict[ObjectKey, _Tombstone] = OrderedDict()

    def __iter__(self) -> Iterator[Object]:
        return iter(list(self._objects.values()))

    def get(self, namespace: str, name: str) -> Object | None:
        return self._objects.get(ObjectKey(namespace, name))

    def of(self, skill: ObjectKey) -> list[Object]:
        return list(self._by_skill.get(skill, {}).values())

    def version(self, key: ObjectKey) -> int:
        """The newest resourceVersion that was seen for this key, readable or not, or else -1."""
        tombstone = self._tombstones.get(key)
        return self._versions.get(key, tombstone.version if tombstone else -1)

    def put(self, body: Object) -> None:
        key = key_of(body)
        tombstone = self._tombstones.get(key)
        if version_of(body) <= self.version(key) or (tombstone and tombstone.covers(body)):
            return
        self._versions[key] = version_of(body)
        try:
            new = self._shrink(body)
            self.skill(new)
        except Exception as error:
            # The error's text may quote a call's input.
            cause = type(error).__name__
            log.error("cannot read the %s %s: %s", self.kind.name, "/".join(key), cause)
            old = self._objects.get(key)
            if old and old["metadata"]["uid"] != body["metadata"]["uid"]:
                self._replace(key, None)
        else:
            self._replace(key, new)

    def remove(self, body: Object) -> None:
        """Forgets an object that this process has asked the API server to delete."""
        key, uid = key_of(body), body["metadata"]["uid"]
        old = self._objects.get(key)
        if not old or old["metadata"]["uid"] == uid:
            self._bury(key, max(version_of(body), self.version(key)), uid)

    def deleted(self, body: Object) -> None:
        """Takes a watch's DELETED event. The object may only have left the selector, and return."""
        if version_of(body) >= self.version(key_of(body)):
            self._bury(key_of(body), version_of(body))

    def retain(self, namespace: str, present: set[ObjectKey], listed_at: int) -> None:
        """Forgets what a list did not hold: its deletion was missed."""
        for key, version in list(self._versions.items()):
            if namespace in ("", key.namespace) and key not in present and version <= listed_at:
                self._bury(key, listed_at)

    def clear(self, namespace: str) -> None:
        """Forgets a namespace whose objects may still exist."""
        for key in [key for key in self._versions if key.namespace == namespace]:
            del self._versions[key]
            self._replace(key, None)

    def _bury(self, key: ObjectKey, version: int, uid: str | None = None) -> None:
        now, tombstones = time.monotonic(), self._tombstones
        tombstones[key] = _Tombstone(now + _TOMBSTONE_SECONDS, version, uid)
        tombstones.move_to_end(key)
        while next(iter(tombstones.values())).expires < now:
            tombstones.popitem(last=False)
        self._versions.pop(key, None)
        self._replace(key, None)

    def _replace(self, key: ObjectKey, new: Object | None) -> None:
        old = self._objects.pop(key, None)
        if old and (skill := self.skill(old)):
            group = self._by_skill[ObjectKey(key.namespace, skill)]
            del group[key.name]
            if not group:
                del self._by_skill[ObjectKey(key.namespace, skill)]
        if new:
            self._objects[key] = new
            if skill := self.skill(new):
                self._by_skill.setdefault(ObjectKey(key.namespace, skill), {})[key.name] = new
        for body in filter(None, (old, new)):
            for listener in self.listeners:
                try:
                    listener(body)
                except Exception:
                    log.exception("cannot act on the %s %s", self.kind.name, "/".join(key))
