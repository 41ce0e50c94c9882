"""Reads a Skill's files and snapshots them as a SkillRevision, once for each change."""

import asyncio
import base64
from dataclasses import replace

from skill_operator.api import names
from skill_operator.api.names import Key
from skill_operator.contract import bundle
from skill_operator.contract.load import load
from skill_operator.contract.model import Files
from skill_operator.controller.cache import Cache, referenced_config_map
from skill_operator.controller.revisions import Revisions
from skill_operator.controller.sync import Synced, read_mapping
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import CONFIG_MAP, SKILL, Object, key_of, version_of
from skill_operator.rollout.model import Source
from skill_operator.rollout.source import source_of, unreadable
from skill_operator.workqueue import Retry


def _files(holder: Object) -> Files:
    if holder["kind"] == SKILL.name:
        texts, binary, paths = holder["spec"]["source"]["files"], {}, {}
    else:
        texts, binary = holder.get("data", {}), holder.get("binaryData", {})
        paths = {k: str(v) for k, v in read_mapping(holder, names.PATHS_ANNOTATION).items()}
    entries = {name: text.encode() for name, text in texts.items()}
    entries |= {name: base64.b64decode(data) for name, data in binary.items()}
    return bundle.assemble(entries, paths)


class Sources:
    def __init__(self, client: Client, cache: Cache, revisions: Revisions) -> None:
        self._client, self._cache, self._revisions = client, cache, revisions
        self._read: dict[Key, tuple[object, Source]] = {}

    def forget(self, key: Key) -> None:
        self._read.pop(key, None)

    async def current(self, skill: Object, synced: Synced) -> Source:
        key, spec, reference = key_of(skill), skill["spec"], referenced_config_map(skill)
        holder = self._cache.config_maps.get(key[0], reference) if reference else skill
        if synced.problem:
            return Source(problem=synced.problem)
        if synced.orphaned_for is not None:
            message = "No ConfigMap claims this Skill, so it will be deleted"
            return replace(unreadable(message, spec, "Unclaimed"), transient=True)
        if not holder:
            return unreadable(f"There is no ConfigMap {reference}", spec, "SourceMissing")

        metadata = skill["metadata"]
        inputs = metadata["uid"], metadata["generation"], reference and version_of(holder)
        known, source = self._read.get(key, (None, Source()))
        lost = source.revision and not self._cache.revisions.get(key[0], source.revision)
        if known != inputs or lost:
            source = await self._snapshot(skill, await self._fetch(holder, bool(reference)))
            self._read[key] = inputs, source
        return replace(source, warnings=[*filter(None, [synced.warning]), *source.warnings])

    async def _fetch(self, cached: Object, is_config_map: bool) -> Object:
        kind, store = (
            (CONFIG_MAP, self._cache.config_maps) if is_config_map else (SKILL, self._cache.skills)
        )
        body = await self._client.get(kind, *key_of(cached))
        if body and version_of(body) == version_of(cached):
            return body
        # New files must never meet the settings of an older version, such as its canary.
        store.put(body) if body else store.remove(cached)
        raise Retry("the source changed while it was read")

    async def _snapshot(self, skill: Object, holder: Object) -> Source:
        name = key_of(skill)[1]
        overrides = {field: value for field, value in skill["spec"].items() if field != "source"}
        try:
            loaded = await asyncio.to_thread(lambda: load(_files(holder), name, overrides))
            source = source_of(name, loaded, overrides)
            if source.revision and loaded.definition:
                await self._revisions.store(skill, source.revision, loaded.definition)
        except ValueError as error:
            return unreadable(str(error), overrides)
        except ApiError as error:
            if error.status not in (400, 413, 422):
                raise
            return unreadable(f"The revision cannot be stored: {error}", overrides)
        return source
