"""Holds a store against a fresh list. kopf reports neither missed deletions nor a dead watch."""

import asyncio

from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import key_of, version_of
from skill_operator.kube.store import Store


class DeadWatch(Exception):
    pass


async def resync(
    client: KubeClient, store: Store[CachedObject], namespaces: list[str], patience: float
) -> None:
    """Returns once the store is as new as a list that was made after this call."""
    listed = await _list(client, store, namespaces)
    for waited in range(int(10 * patience)):
        behind = {key: version for key, version in listed.items() if store.version(key) < version}
        if not behind:
            return
        await asyncio.sleep(0.1)
        if waited % 20 == 19:  # some may have been deleted since
            present = await _list(client, store, namespaces)
            listed = {key: version for key, version in behind.items() if key in present}
    raise DeadWatch(f"the watch of {store.kind.plural} has fallen behind")


async def _list(
    client: KubeClient, store: Store[CachedObject], namespaces: list[str]
) -> dict[ObjectKey, int]:
    listed: dict[ObjectKey, int] = {}
    for namespace in namespaces if namespaces and store.kind.namespaced else [""]:
        async for page in client.pages(store.kind, namespace, store.selector, metadata_only=True):
            listed |= {key_of(body): version_of(body) for body in page["items"]}
        store.retain(namespace, set(listed), version_of(page))
    return listed
