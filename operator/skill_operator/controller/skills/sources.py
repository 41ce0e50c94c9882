"""Reads a Skill's files and snapshots them as a SkillRevision, once for each change."""

import asyncio
import base64
from dataclasses import replace

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Retry
from skill_operator.contract import bundle
from skill_operator.contract.definition import Files, Loaded
from skill_operator.controller.cache import Cache, referenced_config_map
from skill_operator.controller.skills.generator import Claim, read_mapping
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import CONFIG_MAP, SKILL, Object, annotation, key_of, version_of
from skill_operator.loader import restrictions
from skill_operator.loader.load import load
from skill_operator.rollout.model import Source
from skill_operator.rollout.source import absent, invalid, source_of


def _entries(holder: Object) -> Files:
    if holder["kind"] == SKILL.name:
        return {path: text.encode() for path, text in holder["spec"]["source"]["files"].items()}
    entries = {name: text.encode() for name, text in holder.get("data", {}).items()}
    binary = holder.get("binaryData", {})
    return entries | {name: base64.b64decode(data) for name, data in binary.items()}


def _files(holder: Object) -> Files:
    paths = read_mapping(holder, names.PATHS_ANNOTATION) if holder["kind"] != SKILL.name else {}
    return bundle.assemble(_entries(holder), {key: str(path) for key, path in paths.items()})


def _salvaged(holder: Object) -> Files:
    """As much as can be read of files that may not make a folder."""
    try:
        return _files(holder)
    except ValueError:
        return _entries(holder)


def _with_refused_settings(claim: Object, spec: Object, message: str) -> Source:
    """Settings that the API server refused can close the skill, but open nothing."""
    try:
        asked = read_mapping(claim, names.SETTINGS_ANNOTATION)
    except ValueError:
        text = annotation(claim, names.SETTINGS_ANNOTATION) or ""
        asked = spec | dict(restrictions.find_in_text(text))
    return replace(invalid(message, _salvaged(claim), asked), live={})


class Sources:
    def __init__(self, client: KubeClient, cache: Cache, revisions: Revisions) -> None:
        self._client, self._cache, self._revisions = client, cache, revisions
        self._read: dict[ObjectKey, tuple[object, Source]] = {}

    def forget(self, key: ObjectKey) -> None:
        self._read.pop(key, None)

    async def current(self, skill: Object, synced: Claim) -> Source:
        key, spec, reference = key_of(skill), skill["spec"], referenced_config_map(skill)
        holder = self._cache.config_maps.get(key.namespace, reference) if reference else skill
        if synced.claim and (synced.problem or key_of(synced.claim).name == reference):
            holder = synced.claim
        if synced.orphaned_for is not None:
            message = "No ConfigMap claims this Skill, so it will be deleted"
            return replace(absent("Unclaimed", message, spec), transient=True)
        if not holder:
            return absent("SourceMissing", f"There is no ConfigMap {reference}", spec)

        metadata = skill["metadata"]
        version = reference and version_of(holder)
        inputs = metadata["uid"], metadata["generation"], version, synced.problem
        known, source = self._read.get(key, (None, Source()))
        lost = source.revision and not self._cache.revisions.get(key.namespace, source.revision)
        if known != inputs or lost:
            body = await self._fetch(holder, bool(reference))
            if problem := synced.problem:
                source = await asyncio.to_thread(
                    _with_refused_settings, body, spec, problem.message
                )
            else:
                source = await self._snapshot(skill, body)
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
        name = key_of(skill).name
        overrides = {field: value for field, value in skill["spec"].items() if field != "source"}

        def read() -> tuple[Loaded, Source]:
            loaded = load(files := _files(holder), name, overrides)
            return loaded, source_of(name, loaded, files, overrides)

        try:
            loaded, source = await asyncio.to_thread(read)
            if source.revision and loaded.definition:
                await self._revisions.store(skill, source.revision, loaded.definition)
            return source
        except ValueError as error:
            message = str(error)
        except ApiError as error:
            if error.status not in (400, 413, 422):
                raise
            message = f"The revision cannot be stored: {error}"
        return await asyncio.to_thread(lambda: invalid(message, _salvaged(holder), overrides))
