"""Writes into a Skill's status that its namespace is not served.

The controller may do nothing else there, and the last status that it wrote would still say Ready.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from skill_operator.api.skill import Condition
from skill_operator.base.clock import timestamp
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import SKILL, Object
from skill_operator.kube.store import Store

REASON = "NamespaceNotServed"
_SWEEP_SECONDS = 10


@dataclass(frozen=True, slots=True)
class _AnySkill(CachedObject):
    """The cached form of a Skill of any namespace, served or not."""

    reported: bool
    """Its status already says that the namespace is not served."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata, status = Metadata.parse(body), body.get("status", {})
        reasons = {condition["reason"] for condition in status.get("conditions", [])}
        current = status.get("observedGeneration") == metadata.generation
        return cls(metadata, reported=current and reasons == {REASON})


class UnservedReporter:
    def __init__(
        self, client: KubeClient, namespaces: list[str], is_lost: Callable[[str], bool]
    ) -> None:
        self._client, self._namespaces, self._is_lost = client, namespaces, is_lost
        self._skills, self._queue = Store(SKILL, _AnySkill), WorkQueue()
        self._skills.subscribe(self._queue_if_unserved)

    async def run(self) -> None:
        """Returns at once if the whole cluster is served."""
        if self._namespaces:
            informer = Informer(self._client, self._skills, "")
            await asyncio.gather(informer.run(), self._sweep(), self._queue.run(self._report, 1))

    def _cause(self, namespace: str) -> str | None:
        if namespace not in self._namespaces:
            return f"{namespace} is not among the chart's `namespaces`"
        if self._is_lost(namespace):
            return f"The operator's RoleBindings in {namespace} are gone; `helm upgrade` makes them"
        return None

    def _queue_if_unserved(self, skill: _AnySkill) -> None:
        if not skill.reported and self._cause(skill.key.namespace):
            self._queue.add(skill.key)

    async def _sweep(self) -> None:
        """Looks through the cache now and then, since no event says that a namespace is lost."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for skill in self._skills:
                self._queue_if_unserved(skill)

    async def _report(self, key: ObjectKey) -> None:
        skill, cause = self._skills.get(*key), self._cause(key.namespace)
        if not skill or skill.reported or not cause:
            return
        conditions = [
            Condition(
                type=kind,
                status="True" if kind == "Stalled" else "False",
                reason=REASON,
                message=cause,
                last_transition_time=timestamp(time.time()),
            ).to_json()
            for kind in ("Ready", "Serving", "Stalled")
        ]
        status = {"observedGeneration": skill.metadata.generation, "conditions": conditions}
        self._skills.put(await self._client.patch(SKILL, *key, {"status": status}, status=True))
