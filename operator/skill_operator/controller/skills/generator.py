"""Makes a Skill for each labelled ConfigMap. It never writes to a ConfigMap or a user's Skill."""

import asyncio
import time
from dataclasses import dataclass

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Place
from skill_operator.controller.cache import Cache, referenced_config_map
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.events import post_event
from skill_operator.kube.kinds import CONFIG_MAP, SKILL, Object, annotation, label, version_of
from skill_operator.kube.store import TRACKING_ANNOTATION
from skill_operator.rollout.model import Reason, because


@dataclass(frozen=True)
class Claim:
    problem: Reason | None = None
    """Why the Skill's spec is not what its ConfigMap asks for."""
    claim: Object | None = None
    """The newest claiming ConfigMap, in the version that the Skill's spec was made from."""
    warning: str | None = None
    orphaned_for: float | None = None


def read_mapping(config_map: Object, name: str) -> Object:
    """An annotation that holds a YAML or JSON mapping. Raises ValueError."""
    text = annotation(config_map, name) or "{}"
    start = Place(f"the annotation {name} of ConfigMap {config_map['metadata']['name']}")
    mapping: Object = yaml_tree.read_mapping(text, start).as_json()
    return mapping


class SkillGenerator:
    def __init__(self, client: KubeClient, cache: Cache, orphan_seconds: float) -> None:
        self._client, self._cache, self._orphan_seconds = client, cache, orphan_seconds
        self._orphans: dict[ObjectKey, float] = {}
        self._done: dict[ObjectKey, tuple[object, Reason | None]] = {}

    async def reconcile(self, key: ObjectKey) -> Claim:
        claims = [
            body for body in self._cache.config_maps.of(key) if label(body, names.SKILL_LABEL)
        ]
        claims.sort(key=lambda body: (body["metadata"]["creationTimestamp"], version_of(body)))
        skill = self._cache.skills.get(*key)
        generated = not skill or annotation(skill, names.GENERATED_ANNOTATION) == "true"
        orphaned_at = self._orphans.pop(key, time.monotonic())
        if not claims:
            self._done.pop(key, None)
            return await self._orphan(key, skill, orphaned_at) if skill and generated else Claim()

        if generated and self._done.get(key, [None])[0] != self._inputs(key, claims[-1]):
            problem = await self._generate(key, claims[-1])
            self._done[key] = self._inputs(key, claims[-1]), problem
        skill = self._cache.skills.get(*key)
        used = referenced_config_map(skill) if skill else None
        others = ", ".join(n for body in claims if (n := body["metadata"]["name"]) != used)
        why = f"{used} is newer" if generated else "this Skill was not made from a ConfigMap"
        return Claim(
            problem=self._done[key][1] if generated else None,
            claim=claims[-1],
            warning=f"These ConfigMaps also claim it, but {why}: {others}" if others else None,
        )

    def _inputs(self, key: ObjectKey, claim: Object) -> object:
        skill = self._cache.skills.get(*key)
        return version_of(claim), skill and (skill["metadata"]["uid"], skill["spec"])

    async def _orphan(self, key: ObjectKey, skill: Object, since: float) -> Claim:
        """Argo CD deletes a renamed ConfigMap before it makes the next one, so this waits."""
        self._orphans[key] = since
        if time.monotonic() - since >= self._orphan_seconds:
            await self._client.delete(SKILL, skill)
            self._cache.skills.remove(skill)
        return Claim(orphaned_for=time.monotonic() - since)

    async def _generate(self, key: ObjectKey, claim: Object) -> Reason | None:
        source = {"source": {"configMapRef": {"name": claim["metadata"]["name"]}}}
        annotations = {names.GENERATED_ANNOTATION: "true"}
        # With it, the Skill's health counts toward the Application, which still does not prune it.
        if tracking := annotation(claim, TRACKING_ANNOTATION):
            annotations[TRACKING_ANNOTATION] = tracking
        try:
            if not self._cache.skills.get(*key):
                metadata = {
                    "namespace": key.namespace,
                    "name": key.name,
                    "annotations": annotations,
                }
                created = await self._client.create(SKILL, SKILL.new(metadata, spec=source))
                self._cache.skills.put(created)
            settings = await asyncio.to_thread(read_mapping, claim, names.SETTINGS_ANNOTATION)
            await self._update(key, settings | source, tracking)
        except (ApiError, ValueError) as error:
            if isinstance(error, ApiError) and not error.refused:
                raise
            message = f"ConfigMap {claim['metadata']['name']} gives no valid Skill: {error}"
            problem = because("InvalidSource", message)
            await post_event(
                self._client, CONFIG_MAP, claim, problem.reason, problem.message, warning=True
            )
            return problem
        return None

    async def _update(self, key: ObjectKey, spec: Object, tracking: str | None) -> None:
        skill = self._cache.skills.get(*key)
        if not skill or annotation(skill, names.GENERATED_ANNOTATION) != "true":
            return
        if (skill["spec"], annotation(skill, TRACKING_ANNOTATION)) == (spec, tracking):
            return
        path = "/metadata/annotations/" + TRACKING_ANNOTATION.replace("/", "~1")
        # The write fails if the Skill has changed, since it may no longer be a generated one.
        version = skill["metadata"]["resourceVersion"]
        patch: list[Object] = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/spec", "value": spec},
        ]
        if tracking or annotation(skill, TRACKING_ANNOTATION):
            patch.append({"op": "add" if tracking else "remove", "path": path, "value": tracking})
        self._cache.skills.put(await self._client.patch(SKILL, *key, patch))
