"""Makes one object as it should be. It writes only to what is ours, and only when it differs."""

from functools import partial

from skill_operator.api import names
from skill_operator.controller.cache import Cache
from skill_operator.kube.cached.children import OWNED_PARTS, CachedChild, content_hash
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import Object, key_of, label
from skill_operator.kube.store import Store


class NotOurs(ApiError):
    def __init__(self, wanted: Object) -> None:
        name = f"{wanted['kind']} {wanted['metadata']['name']}"
        super().__init__(403, f"the {name} exists and is not the operator's; rename or delete it")


def _ours(found: CachedChild, wanted: Object) -> bool:
    owners = [owner["uid"] for owner in wanted["metadata"].get("ownerReferences", [])]
    if owners and owners == [owner.uid for owner in found.metadata.owners]:
        return True
    marks = names.MANAGED_LABEL, names.REVISION_LABEL
    return all(found.label(mark) == label(wanted, mark) for mark in marks)


class Applier:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._stores = client, cache.children
        # The API server fills in defaults, so an object is compared with how it came back.
        self._applied: dict[str, tuple[str, str]] = {}
        for store in self._stores.values():
            store.subscribe(partial(self._drop_if_gone, store))

    def _drop_if_gone(self, store: Store[CachedChild], child: CachedChild) -> None:
        if not store.get(*child.key):
            self._applied.pop(child.uid, None)

    def exists(self, wanted: Object) -> bool:
        return self._stores[wanted["kind"]].get(*key_of(wanted)) is not None

    async def apply(self, wanted: Object) -> None:
        store = self._stores[wanted["kind"]]
        wanted_hash = content_hash(wanted)
        found = store.get(*key_of(wanted))
        if not found:
            try:
                self._note(store, wanted_hash, await self._client.create(store.kind, wanted))
                return
            except ApiError as error:
                if error.status != 409:
                    raise
            found = CachedChild.parse(
                await self._client.request("GET", store.kind.path(*key_of(wanted)))
            )
        if not _ours(found, wanted):
            raise NotOurs(wanted)
        uid = found.uid
        applied = self._applied.get(uid)
        if applied == (wanted_hash, found.content_hash):
            return

        metadata = wanted["metadata"]
        values = {part: wanted[part] for part in OWNED_PARTS if part in wanted}
        values |= {f"metadata/{k}": metadata.get(k, []) for k in ("labels", "ownerReferences")}
        patch = [{"op": "add", "path": f"/{path}", "value": new} for path, new in values.items()]
        patch.insert(0, {"op": "test", "path": "/metadata/uid", "value": uid})
        if not applied:
            # First seen since this process began: most likely it is right already.
            dry_run = await self._client.patch(store.kind, *key_of(wanted), patch, dry_run=True)
            if content_hash(dry_run) == found.content_hash:
                self._applied[uid] = wanted_hash, found.content_hash
                return
        self._note(store, wanted_hash, await self._client.patch(store.kind, *key_of(wanted), patch))

    def _note(self, store: Store[CachedChild], wanted_hash: str, body: Object) -> None:
        store.put(body)
        self._applied[body["metadata"]["uid"]] = wanted_hash, content_hash(body)

    async def delete(self, store: Store[CachedChild], child: CachedChild) -> None:
        await self._client.delete(store.kind, child.metadata)
        store.remove(child.metadata)
