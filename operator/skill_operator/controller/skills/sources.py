"""Reads a Skill's files and stores them as a SkillRevision, once for each change.

The holder of the files is a ConfigMap, or the Skill itself if they are inline. Those in a
registry are left to `ArtifactSources`.
"""

import asyncio
import base64
from dataclasses import replace
from typing import NamedTuple

from skill_operator.api import names
from skill_operator.api.provenance import Fact, Provenance
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import Retry
from skill_operator.contract import bundle
from skill_operator.contract.definition import Files, Loaded
from skill_operator.contract.diagnostics import MISSPELT_GUARD
from skill_operator.controller import metrics
from skill_operator.controller.cache import Cache
from skill_operator.controller.skills.artifacts import ArtifactSources
from skill_operator.controller.skills.generator import ConfigMapClaim, read_mapping
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.controller.skills.source_notes import hash_of, noted_source, write_note
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import CONFIG_MAP, SKILL, Object, version_of
from skill_operator.loader.load import load
from skill_operator.loader.settings import restrictions
from skill_operator.policy.grants import Ceiling
from skill_operator.rollout.model import Source
from skill_operator.rollout.source import absent, invalid, source_of


def _entries(holder: Object) -> Files:
    if holder["kind"] == SKILL.name:
        return {path: text.encode() for path, text in holder["spec"]["source"]["files"].items()}
    entries = {name: text.encode() for name, text in holder.get("data", {}).items()}
    binary = holder.get("binaryData", {})
    return entries | {name: base64.b64decode(data) for name, data in binary.items()}


def _files(holder: Object) -> Files:
    """Returns the skill's folder. Raises ValueError if the entries do not make one."""
    paths = {}
    if holder["kind"] == CONFIG_MAP.name:
        metadata = Metadata.parse(holder)
        if problem := metadata.annotations.get(names.PROBLEM_ANNOTATION):
            raise ValueError(problem)
        paths = read_mapping(metadata, names.PATHS_ANNOTATION)
    return bundle.assemble(_entries(holder), {entry: str(path) for entry, path in paths.items()})


def _readable_files(holder: Object) -> Files:
    """Returns the skill's folder, or the bare entries if they do not make one."""
    try:
        return _files(holder)
    except ValueError:
        return _entries(holder)


def _provenance(holder: Object) -> Provenance:
    metadata = Metadata.parse(holder)
    source = f"ConfigMap {metadata.key.name}" if holder["kind"] == CONFIG_MAP.name else "inline"
    commit = metadata.annotations.get(names.COMMIT_ANNOTATION)
    return Provenance(source=source, commit=Fact(value=commit[:100]) if commit else None)


def _with_refused_settings(config_map: Object, spec: Object, message: str) -> Source:
    """Describes settings that the API server refused. They can restrict a skill, but no more."""
    metadata = Metadata.parse(config_map)
    try:
        asked = read_mapping(metadata, names.SETTINGS_ANNOTATION)
    except ValueError:
        text = metadata.annotations.get(names.SETTINGS_ANNOTATION, "")
        asked = spec | dict(restrictions.find_in_text(text))
    return replace(invalid(message, _readable_files(config_map), asked), live={})


class _Read(NamedTuple):
    """What a skill's source last gave, and the hash of the inputs from which it was read."""

    inputs: str
    source: Source
    lasts: bool = True
    """False if the cause of its problem lies elsewhere, so that a new leader must try again."""


class Sources:
    def __init__(
        self, client: KubeClient, cache: Cache, revisions: Revisions, artifacts: ArtifactSources
    ) -> None:
        self._client, self._cache, self._revisions = client, cache, revisions
        self._artifacts = artifacts
        self._read: dict[ObjectKey, _Read] = {}

    def forget(self, key: ObjectKey) -> None:
        self._read.pop(key, None)
        self._artifacts.forget(key)

    def note(self, key: ObjectKey) -> str | None:
        """Returns the text from which a new leader can tell what the source gave."""
        read = self._read.get(key)
        return write_note(read.inputs, read.source) if read and read.lasts else None

    async def current(
        self, skill: CachedSkill, claim: ConfigMapClaim, tags: dict[str, str], granted: Ceiling
    ) -> Source:
        """Returns what the skill's files say now. They are fetched only if they have changed."""
        if claim.orphaned:
            message = "No ConfigMap claims this Skill, so it will be deleted"
            return replace(absent("Unclaimed", message, skill.spec), transient=True)
        if skill.oci is not None and not claim.problem:
            source = await self._artifacts.current(skill, tags, granted)
        else:
            self._artifacts.forget(skill.key)
            source = await self._from_holder(skill, claim)
        if claim.warning:
            return replace(source, warnings=[claim.warning, *source.warnings])
        return source

    async def _from_holder(self, skill: CachedSkill, claim: ConfigMapClaim) -> Source:
        holder = self._holder(skill, claim)
        if not holder:
            return absent("SourceMissing", f"There is no ConfigMap {skill.config_map}", skill.spec)

        version = None if holder is skill else (holder.uid, holder.metadata.version)
        refusal = claim.problem.message if claim.problem else None
        inputs = hash_of(skill.uid, skill.metadata.generation, version, refusal)
        read = self._read.get(skill.key)
        if not read and (noted := noted_source(self._cache.records.of(skill.key), inputs)):
            read = _Read(inputs, noted)
        if not read or read.inputs != inputs or self._revision_is_gone(skill, read.source):
            read = await self._read_anew(skill, await self._fetch(holder), inputs, refusal)
        self._read[skill.key] = read
        return read.source

    async def _read_anew(
        self, skill: CachedSkill, holder: Object, inputs: str, refusal: str | None
    ) -> _Read:
        metrics.SOURCES_READ.inc()
        if refusal:
            source = await asyncio.to_thread(_with_refused_settings, holder, skill.spec, refusal)
            return _Read(inputs, source)
        return await self._snapshot(skill, holder, inputs)

    def _holder(self, skill: CachedSkill, claim: ConfigMapClaim) -> CachedObject | None:
        claimant = claim.config_map
        if claimant and (claim.problem or claimant.key.name == skill.config_map):
            return claimant
        if skill.config_map:
            return self._cache.config_maps.get(skill.key.namespace, skill.config_map)
        return skill

    def _revision_is_gone(self, skill: CachedSkill, source: Source) -> bool:
        return bool(source.revision and not self._revisions.exists(skill.key, source.revision))

    async def _fetch(self, holder: CachedObject) -> Object:
        """Returns the whole object, in the version that the cache has."""
        store = self._cache.skills if isinstance(holder, CachedSkill) else self._cache.config_maps
        body = await self._client.get(store.kind, *holder.key, since=holder.metadata.version)
        if body and version_of(body) == holder.metadata.version:
            return body
        # The cache is behind. Retry, so that new files never get old settings, such as a canary.
        if body:
            store.put(body)
        else:
            store.remove(holder.metadata)
        raise Retry("the source changed while it was read")

    async def _snapshot(self, skill: CachedSkill, holder: Object, inputs: str) -> _Read:
        """Loads the files, and stores them as a revision if they are valid."""
        name = skill.key.name
        overrides = {field: value for field, value in skill.spec.items() if field != "source"}

        def read() -> tuple[Loaded, Source]:
            files = _files(holder)
            loaded = load(files, name, overrides)
            if {error.code for error in loaded.errors} == {MISSPELT_GUARD}:
                # 0.1.0 only warned of this, so a revision that it stored stays until the next edit.
                stored = load(files, name, overrides, tolerated={MISSPELT_GUARD})
                if not self._revision_is_gone(skill, source_of(name, stored, files, overrides)):
                    loaded = stored
            return loaded, source_of(name, loaded, files, overrides)

        try:
            loaded, source = await asyncio.to_thread(read)
            if source.revision and loaded.definition:
                provenance = _provenance(holder)
                await self._revisions.store(
                    skill.key, source.revision, loaded.definition, provenance
                )
            return _Read(inputs, source)
        except ValueError as error:
            message, lasts = str(error), True
        except ApiError as error:
            if error.status not in (400, 413, 422):
                raise
            message, lasts = f"The revision cannot be stored: {error}", False
        source = await asyncio.to_thread(
            lambda: invalid(message, _readable_files(holder), overrides)
        )
        return _Read(inputs, source, lasts)
