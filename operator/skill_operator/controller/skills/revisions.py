"""Stores, loads and prunes SkillRevisions. They have no owner, so they outlive their Skill."""

import asyncio
import base64
import zlib
from dataclasses import replace

from skill_operator.api import names
from skill_operator.api.revision import Revision, SkillRevisionSpec
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.bundle import pack, unpack
from skill_operator.contract.definition import Definition, Files
from skill_operator.controller.cache import Cache
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import REVISION, Object, annotation, key_of, version_of

_MAX_CONTRACT = 160 * 2**10
"""What is left of etcd's 1.5 MiB beside the largest bundle."""


class Revisions:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._store = client, cache.revisions
        self._loaded: dict[ObjectKey, dict[str, Revision]] = {}

    def forget(self, key: ObjectKey) -> None:
        self._loaded.pop(key, None)

    def kept(self, key: ObjectKey) -> list[Object]:
        """Newest first."""
        return sorted(
            self._store.of(key),
            key=lambda body: (body["metadata"]["creationTimestamp"], version_of(body)),
            reverse=True,
        )

    async def store(self, skill: Object, name: str, definition: Definition) -> None:
        """Raises ValueError for a skill that is too large."""
        key = key_of(skill)
        if self._store.get(key.namespace, name):
            return
        bundle = await asyncio.to_thread(pack, definition.files)
        spec = SkillRevisionSpec.of(key.name, definition, bundle)
        if len(spec.contract.encode()) > _MAX_CONTRACT:
            raise ValueError(f"The contract is over {_MAX_CONTRACT // 2**10} KiB; shorten it")
        metadata = {
            "namespace": key.namespace,
            "name": name,
            "labels": MANAGED | {names.SKILL_LABEL: key.name},
        }
        try:
            body = await self._client.create(REVISION, REVISION.new(metadata, spec=spec.to_json()))
        except ApiError as error:
            if error.status != 409:
                raise
            body = await self._client.patch(REVISION, key.namespace, name, {"metadata": metadata})
        self._store.put(body)
        self._loaded.setdefault(key, {})[name] = Revision.from_object(body)

    async def load(self, skill: Object, wanted: set[str]) -> dict[str, Revision]:
        """Those of `wanted` that exist. All others leave memory."""
        key, loaded = key_of(skill), {}
        for cached in self._store.of(key):
            metadata = cached["metadata"]
            name = metadata["name"]
            if metadata.get("ownerReferences"):
                release = {"metadata": {"ownerReferences": None}}
                self._store.put(await self._client.patch(REVISION, key.namespace, name, release))
            if name in wanted and (revision := await self.get(key, name)):
                loaded[name] = revision
        self._loaded[key] = dict(loaded)
        return loaded

    async def get(self, skill: ObjectKey, name: str) -> Revision | None:
        cached = self._store.get(skill.namespace, name)
        if not cached or self._store.skill(cached) != skill.name:
            return None
        known = self._loaded.get(skill, {}).get(name)
        if not known or known.uid != cached["metadata"]["uid"]:
            if not (body := await self._client.get(REVISION, skill.namespace, name)):
                return None
            known = Revision.from_object(body)
        if known.awaits_lock and (packed := annotation(cached, names.LOCK_ANNOTATION)):
            known = replace(known, lock=zlib.decompress(base64.b64decode(packed)).decode())
        self._loaded.setdefault(skill, {})[name] = known
        return known

    async def bundle(self, revision: Revision) -> str:
        body = await self._client.request("GET", REVISION.path(revision.namespace, revision.name))
        return str(body["spec"]["bundle"])

    async def files(self, namespace: str, name: str) -> Files | None:
        body = await self._client.get(REVISION, namespace, name)
        if not body:
            return None
        return await asyncio.to_thread(unpack, base64.b64decode(body["spec"]["bundle"]))

    async def prune(self, namespace: str, doomed: list[str]) -> None:
        for name in doomed:
            if body := self._store.get(namespace, name):
                await self._client.delete(REVISION, body)
                self._store.remove(body)
