"""Stores, loads and prunes SkillRevisions. They have no owner, so they outlive their Skill."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from skill_operator.api import names
from skill_operator.api.lock import Lock
from skill_operator.api.provenance import Provenance
from skill_operator.api.revision import Revision, SkillRevisionSpec, stored_bundle
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.bundle import pack, unpack
from skill_operator.contract.definition import Definition, Files
from skill_operator.controller.cache import Cache
from skill_operator.controller.policies import policy_names
from skill_operator.controller.resources.metadata import MANAGED
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import REVISION, Object

_MAX_CONTRACT = 160 * 2**10
"""This much of etcd's 1.5 MiB is left beside the largest bundle."""


class Revisions:
    def __init__(self, client: KubeClient, cache: Cache) -> None:
        self._client, self._store, self._policies = client, cache.revisions, cache.policies
        self._loaded: dict[ObjectKey, dict[str, Revision]] = {}

    def forget(self, skill: ObjectKey) -> None:
        self._loaded.pop(skill, None)

    def kept(self, skill: ObjectKey) -> list[str]:
        """Returns the names of a skill's revisions, newest first."""
        stored = sorted(self._store.of(skill), key=lambda cached: cached.metadata.creation_order)
        return [cached.key.name for cached in reversed(stored)]

    def exists(self, skill: ObjectKey, name: str) -> bool:
        return self._store.get(skill.namespace, name) is not None

    async def store(
        self, skill: ObjectKey, name: str, definition: Definition, provenance: Provenance
    ) -> None:
        """Creates the SkillRevision unless it exists. Raises ValueError if it is too large."""
        if not self.exists(skill, name):
            bundle = await asyncio.to_thread(pack, definition.files)
            spec = SkillRevisionSpec.of(skill.name, definition, bundle)
            await self.create(skill, name, spec, provenance)

    async def create(
        self, skill: ObjectKey, name: str, spec: SkillRevisionSpec, provenance: Provenance
    ) -> None:
        if len(spec.contract.encode()) > _MAX_CONTRACT:
            raise ValueError(f"The contract is over {_MAX_CONTRACT // 2**10} KiB; shorten it")
        labels = MANAGED | {names.SKILL_LABEL: skill.name}
        metadata = {"namespace": skill.namespace, "name": name, "labels": labels}
        policies = {"policies": policy_names(self._policies, skill)}
        annotations = {names.PROVENANCE_ANNOTATION: provenance.model_copy(update=policies).dump()}
        try:
            new = REVISION.new(metadata | {"annotations": annotations}, spec=spec.to_json())
            body = await self._client.create(REVISION, new)
        except ApiError as error:
            if error.status != 409:
                raise
            body = await self._client.patch(REVISION, skill.namespace, name, {"metadata": metadata})
        self._store.put(body)
        self._loaded.setdefault(skill, {})[name] = Revision.from_object(body)

    async def load(self, skill: ObjectKey, wanted: set[str]) -> dict[str, Revision]:
        """Returns the wanted revisions that exist, and drops the skill's others from memory."""
        loaded = {}
        for cached in self._store.of(skill):
            if cached.metadata.owners:
                # With an owner, the revision would be deleted together with it.
                no_owner = {"metadata": {"ownerReferences": None}}
                self._store.put(await self._client.patch(REVISION, *cached.key, no_owner))
            name = cached.key.name
            if name in wanted and (revision := await self.get(skill, name)):
                loaded[name] = revision
        self._loaded[skill] = dict(loaded)
        return loaded

    async def get(self, skill: ObjectKey, name: str) -> Revision | None:
        """Returns one of the skill's revisions. Only the first call asks the API server."""
        cached = self._store.get(skill.namespace, name)
        if not cached or cached.skill != skill.name:
            return None
        revision = self._loaded.get(skill, {}).get(name)
        if not revision or revision.uid != cached.uid:
            body = await self._client.get(REVISION, *cached.key, since=cached.metadata.version)
            if not body:
                return None
            revision = Revision.from_object(body)
        packed = cached.annotation(names.LOCK_ANNOTATION)
        if bool(packed) != bool(revision.lock):  # Removing the annotation has it locked anew.
            revision = replace(revision, lock=Lock.unpack(packed))
        provenance = Provenance.load(cached.annotation(names.PROVENANCE_ANNOTATION))
        if provenance != revision.provenance:
            revision = replace(revision, provenance=provenance)
        self._loaded.setdefault(skill, {})[name] = revision
        return revision

    async def files(self, namespace: str, name: str) -> Files | None:
        body = await self._client.get(REVISION, namespace, name)
        if not body:
            return None
        return await asyncio.to_thread(unpack, stored_bundle(body))

    async def spec(self, skill: ObjectKey, name: str) -> Object | None:
        if not self.exists(skill, name):
            return None
        body = await self._client.get(REVISION, skill.namespace, name)
        return body["spec"] if body else None

    async def change_provenance(
        self, skill: ObjectKey, name: str, change: Callable[[Provenance], Provenance]
    ) -> Provenance:
        """Stores what `change` makes of a revision's provenance, if that differs."""
        cached = self._store.get(skill.namespace, name)
        if not cached or cached.skill != skill.name:
            return Provenance()
        old = Provenance.load(cached.annotation(names.PROVENANCE_ANNOTATION))
        if (new := change(old)) != old:
            patch = {"metadata": {"annotations": {names.PROVENANCE_ANNOTATION: new.dump()}}}
            self._store.put(await self._client.patch(REVISION, *cached.key, patch))
        return new

    async def prune(self, namespace: str, unwanted: list[str]) -> None:
        for name in unwanted:
            if cached := self._store.get(namespace, name):
                await self._client.delete(REVISION, cached.metadata)
                self._store.remove(cached.metadata)
