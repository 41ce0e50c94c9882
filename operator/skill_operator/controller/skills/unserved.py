"""Says in a Skill's status that its namespace is not served.

The controller may do nothing else there, and the last status that it wrote would say Ready.
"""

import asyncio
import time
from collections.abc import Callable

from skill_operator.api.skill import Condition
from skill_operator.base.clock import timestamp
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.workqueue import WorkQueue
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import SKILL, Object, key_of
from skill_operator.kube.store import Store, slim

REASON = "NamespaceNotServed"
_SWEEP_SECONDS = 10


def _slim_skill(body: Object) -> Object:
    status = body.get("status", {})
    reasons = {condition["reason"] for condition in status.get("conditions", [])}
    current = status.get("observedGeneration") == body["metadata"]["generation"]
    return slim(body, told=current and reasons == {REASON})


class UnservedReporter:
    def __init__(
        self, client: KubeClient, namespaces: list[str], is_lost: Callable[[str], bool]
    ) -> None:
        self._client, self._namespaces, self._is_lost = client, namespaces, is_lost
        self._skills, self._queue = Store(SKILL, shrink=_slim_skill), WorkQueue()
        self._skills.listeners.append(self._consider)

    async def run(self) -> None:
        if self._namespaces:
            informer = Informer(self._client, self._skills, "")
            await asyncio.gather(informer.run(), self._sweep(), self._queue.run(self._tell, 1))

    def _cause(self, namespace: str) -> str | None:
        if namespace not in self._namespaces:
            return f"{namespace} is not among the chart's `namespaces`"
        if self._is_lost(namespace):
            return f"The operator's RoleBindings in {namespace} are gone; `helm upgrade` makes them"
        return None

    def _consider(self, skill: Object) -> None:
        if not skill["told"] and self._cause(key_of(skill).namespace):
            self._queue.add(key_of(skill))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            for skill in self._skills:
                self._consider(skill)

    async def _tell(self, key: ObjectKey) -> None:
        skill, cause = self._skills.get(*key), self._cause(key.namespace)
        if not skill or skill["told"] or not cause:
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
        status = {"observedGeneration": skill["metadata"]["generation"], "conditions": conditions}
        self._skills.put(await self._client.patch(SKILL, *key, {"status": status}, status=True))
