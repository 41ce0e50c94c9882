"""Makes a Skill for each ConfigMap that claims one with its label.

It never writes to a ConfigMap, or to a Skill that a user made.
"""

import asyncio
import time
from dataclasses import dataclass

from skill_operator.api import names
from skill_operator.api.artifact import misplaced_reference
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Place
from skill_operator.controller.cache import Cache
from skill_operator.kube.cached.children import CachedConfigMap
from skill_operator.kube.cached.metadata import ARGO_CD_ANNOTATIONS, Metadata
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import post_event
from skill_operator.kube.kinds import CONFIG_MAP, SKILL, Object
from skill_operator.rollout.state import Reason, because


@dataclass(frozen=True)
class ConfigMapClaim:
    """Says which ConfigMap claims a Skill, and what came of that."""

    config_map: CachedConfigMap | None = None
    """The newest claiming ConfigMap, in the version that the Skill's spec was made from."""
    problem: Reason | None = None
    """Says why the Skill's spec is not what that ConfigMap asks for."""
    warning: str | None = None
    """Names the other ConfigMaps that claim the Skill."""
    orphaned: bool = False
    """The Skill was generated, and its last ConfigMap is gone."""


def read_mapping(config_map: Metadata, name: str) -> Object:
    """Parses an annotation that holds a YAML or JSON mapping. Raises ValueError."""
    text = config_map.annotations.get(name) or "{}"
    start = Place(f"the annotation {name} of ConfigMap {config_map.key.name}")
    # The first release took the last of two equal keys, and stored annotations must still open.
    mapping: Object = yaml_tree.read_mapping(text, start, last_key_wins=True).as_json()
    return mapping


def _tracking(metadata: Metadata) -> Object:
    """Returns Argo CD's annotations. Its label is not among them: with it, a Skill is pruned."""
    annotations = metadata.annotations
    return {name: annotations[name] for name in ARGO_CD_ANNOTATIONS if name in annotations}


class SkillGenerator:
    def __init__(self, client: KubeClient, cache: Cache, orphan_seconds: float) -> None:
        self._client, self._cache, self._orphan_seconds = client, cache, orphan_seconds
        self._orphaned_at: dict[ObjectKey, float] = {}
        self._generated: dict[ObjectKey, tuple[object, Reason | None]] = {}
        """The inputs from which each Skill was last generated, and the problem that they had."""

    async def reconcile(self, key: ObjectKey) -> ConfigMapClaim:
        """Creates, updates or deletes the generated Skill of this name."""
        claimants = [
            config_map
            for config_map in self._cache.config_maps.of(key)
            if config_map.label(names.SKILL_LABEL)
        ]
        claimants.sort(key=lambda config_map: config_map.metadata.creation_order)
        skill = self._cache.skills.get(*key)
        orphaned_at = self._orphaned_at.pop(key, time.monotonic())
        if not claimants:
            self._generated.pop(key, None)
            if skill and skill.generated:
                await self._delete_later(skill, orphaned_at)
                return ConfigMapClaim(orphaned=True)
            return ConfigMapClaim()

        newest, generated = claimants[-1], not skill or skill.generated
        problem = await self._generate_once(key, newest) if generated else None
        return ConfigMapClaim(newest, problem, self._warning(key, claimants, generated=generated))

    def _warning(
        self, key: ObjectKey, claimants: list[CachedConfigMap], *, generated: bool
    ) -> str | None:
        skill = self._cache.skills.get(*key)
        used = skill.config_map if skill else None
        if skill and skill.generated and skill.oci is not None:
            used = claimants[-1].key.name
        others = ", ".join(other.key.name for other in claimants if other.key.name != used)
        why = f"{used} is newer" if generated else "this Skill was not made from a ConfigMap"
        return f"These ConfigMaps also claim it, but {why}: {others}" if others else None

    async def _delete_later(self, skill: CachedSkill, orphaned_at: float) -> None:
        """Deletes an orphan after a wait. Argo CD deletes a ConfigMap before it makes the next."""
        self._orphaned_at[skill.key] = orphaned_at
        if time.monotonic() - orphaned_at >= self._orphan_seconds:
            await self._client.delete(SKILL, skill.metadata)
            self._cache.skills.remove(skill.metadata)

    async def _generate_once(self, key: ObjectKey, config_map: CachedConfigMap) -> Reason | None:
        """Generates the Skill, unless neither it nor the ConfigMap has changed since last time."""
        inputs, problem = self._generated.get(key, (None, None))
        if inputs != self._inputs(key, config_map):
            problem = await self._generate(key, config_map)
            self._generated[key] = self._inputs(key, config_map), problem
        return problem

    def _inputs(self, key: ObjectKey, config_map: CachedConfigMap) -> object:
        skill = self._cache.skills.get(*key)
        return config_map.metadata.version, (
            skill.uid,
            skill.metadata.generation,
        ) if skill else None

    async def _generate(self, key: ObjectKey, config_map: CachedConfigMap) -> Reason | None:
        metadata = config_map.metadata
        source: Object = {"source": {"configMapRef": {"name": metadata.key.name}}}
        # With these, the Skill's health counts toward the Application, which does not prune it.
        tracking = _tracking(metadata)
        try:
            if not self._cache.skills.get(*key):
                await self._create(key, source, tracking)
            settings: Object = {}
            if names.SETTINGS_ANNOTATION in metadata.annotations:
                settings = await asyncio.to_thread(
                    read_mapping, metadata, names.SETTINGS_ANNOTATION
                )
            asked = settings.get("source")
            if fault := misplaced_reference(asked):
                raise ValueError(fault)
            if isinstance(asked, dict) and "oci" in asked:
                source = {"source": {"oci": asked["oci"]}}
            await self._update(key, settings | source, tracking)
        except (ApiError, ValueError) as error:
            if isinstance(error, ApiError) and not error.refused:
                raise
            message = f"ConfigMap {metadata.key.name} gives no valid Skill: {error}"
            problem = because("InvalidSource", message)
            await post_event(
                self._client, CONFIG_MAP, metadata, problem.reason, problem.message, warning=True
            )
            return problem
        return None

    async def _create(self, key: ObjectKey, spec: Object, tracking: Object) -> None:
        annotations = {names.GENERATED_ANNOTATION: "true"} | tracking
        metadata = {"namespace": key.namespace, "name": key.name, "annotations": annotations}
        self._cache.skills.put(await self._client.create(SKILL, SKILL.new(metadata, spec=spec)))

    async def _update(self, key: ObjectKey, spec: Object, tracking: Object) -> None:
        skill = self._cache.skills.get(*key)
        if not skill or not skill.generated:
            return
        present = _tracking(skill.metadata)
        if skill.spec == spec and present == tracking:
            return
        patch: list[Object] = [{"op": "add", "path": "/spec", "value": spec}]
        for name in ARGO_CD_ANNOTATIONS:
            path = "/metadata/annotations/" + name.replace("/", "~1")
            if name in tracking:
                patch.append({"op": "add", "path": path, "value": tracking[name]})
            elif name in present:
                patch.append({"op": "remove", "path": path})
        # A Skill that has changed meanwhile may no longer be a generated one.
        self._cache.skills.put(await self._client.patch_if_unchanged(SKILL, skill.metadata, patch))
