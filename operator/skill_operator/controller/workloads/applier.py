"""Creates one child, or brings it back to what it should be. It writes only when there is a change.

An update replaces whole parts, such as `spec`, with a JSON patch. Server-side apply would not do:
it keeps the fields that someone else added, such as a container or an egress rule.
"""

from functools import partial
from typing import NamedTuple

from skill_operator.api import names
from skill_operator.controller.cache import Cache
from skill_operator.kube.cached.children import OWNED_PARTS, CachedChild, content_hash
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import Object, key_of, label
from skill_operator.kube.store import Store


class NotOurs(ApiError):
    """The name of a child is taken by an object that the operator did not make."""

    def __init__(self, wanted: Object) -> None:
        name = f"{wanted['kind']} {wanted['metadata']['name']}"
        super().__init__(403, f"the {name} exists and is not the operator's; rename or delete it")


class _Applied(NamedTuple):
    """The content hashes of a child as it was sent, and as the API server stored it.

    They differ, because the API server fills in defaults.
    """

    sent: str
    stored: str


def _is_ours(found: CachedChild, wanted: Object) -> bool:
    """Knows a child by its owner or by its labels, since a hand edit may remove either."""
    owners = [owner["uid"] for owner in wanted["metadata"].get("ownerReferences", [])]
    if owners and owners == [owner.uid for owner in found.metadata.owners]:
        return True
    marks = names.MANAGED_LABEL, names.REVISION_LABEL
    return all(found.label(mark) == label(wanted, mark) for mark in marks)


def _replacing_patch(found: CachedChild, wanted: Object) -> list[Object]:
    values = {f"/{part}": wanted[part] for part in OWNED_PARTS if part in wanted}
    values["/metadata/labels"] = wanted["metadata"]["labels"]
    values["/metadata/ownerReferences"] = wanted["metadata"].get("ownerReferences", [])
    same_object = {"op": "test", "path": "/metadata/uid", "value": found.uid}
    return [same_object, *({"op": "add", "path": path, "value": values[path]} for path in values)]


class Applier:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._stores = client, cache.children
        self._applied: dict[str, _Applied] = {}
        """What this process last applied to each child, by UID."""
        for store in self._stores.values():
            store.subscribe(partial(self._forget_if_gone, store))

    def _forget_if_gone(self, store: Store[CachedChild], child: CachedChild) -> None:
        if not store.get(*child.key):
            self._applied.pop(child.uid, None)

    def exists(self, wanted: Object) -> bool:
        return self._stores[wanted["kind"]].get(*key_of(wanted)) is not None

    async def apply(self, wanted: Object) -> None:
        store, key = self._stores[wanted["kind"]], key_of(wanted)
        found = store.get(*key)
        if not found:
            try:
                self._note(store, wanted, await self._client.create(store.kind, wanted))
                return
            except ApiError as error:
                if error.status != 409:
                    raise
            # The cache is behind, or the object lacks our label.
            found = CachedChild.parse(await self._client.request("GET", store.kind.path(*key)))
        if not _is_ours(found, wanted):
            raise NotOurs(wanted)
        await self._update(store, found, wanted)

    async def _update(self, store: Store[CachedChild], found: CachedChild, wanted: Object) -> None:
        unchanged = _Applied(sent=content_hash(wanted), stored=found.content_hash)
        if self._applied.get(found.uid) == unchanged:
            return
        patch = _replacing_patch(found, wanted)
        if found.uid not in self._applied:
            # An earlier process made this child, and most likely it is right already.
            outcome = await self._client.patch(store.kind, *found.key, patch, dry_run=True)
            if content_hash(outcome) == found.content_hash:
                self._applied[found.uid] = unchanged
                return
        self._note(store, wanted, await self._client.patch(store.kind, *found.key, patch))

    def _note(self, store: Store[CachedChild], sent: Object, stored: Object) -> None:
        store.put(stored)
        self._applied[stored["metadata"]["uid"]] = _Applied(
            content_hash(sent), content_hash(stored)
        )

    async def delete(self, store: Store[CachedChild], child: CachedChild) -> None:
        await self._client.delete(store.kind, child.metadata)
        store.remove(child.metadata)
