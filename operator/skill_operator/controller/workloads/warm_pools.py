"""Keeps a few empty runners in each namespace that has skills which can start on one."""

import asyncio
import logging
import secrets
import time
from collections import Counter
from functools import lru_cache, partial

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.base.clock import seconds_since
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.signing import hashed_token
from skill_operator.base.workqueue import WorkQueue
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.controller.cache import BOUNDS, Cache
from skill_operator.controller.resources.warm_pod import (
    PodKind,
    template_hash,
    token_subject,
    warm_pod,
)
from skill_operator.controller.workloads.owners import owned_by_installation
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import POD, Kind
from skill_operator.policy.warm_pools import pool_size, share_out

log = logging.getLogger(__name__)

_REFILL_SECONDS = 0.5
"""A pool is refilled this long after a change, so that the call that emptied it comes first."""
_RECHECK_SECONDS = 60
"""Pods that were refused, have ended or hold an earlier signing key are made anew this often."""
_SURVEY_SECONDS = 60
"""A new leader takes this long to learn what skills need, and keeps what it finds meanwhile."""


class WarmPools:
    def __init__(
        self, client: KubeClient, cache: Cache, platform: Platform, runner_client: RunnerClient
    ) -> None:
        self._client, self._cache, self._platform = client, cache, platform
        self._runner_client = runner_client
        self._hash = lru_cache(256)(partial(template_hash, platform=platform))
        self._kinds: dict[str, dict[str, PodKind]] = {}
        """The kind of pod that each skill can start on, by namespace."""
        self._waiting: dict[str, dict[str, CachedPod]] = {}
        self._crowded: dict[str, set[tuple[str, str]]] = {}
        """The kind and name of each skill or run whose pod finds no room, by namespace."""
        self._due: set[str] = set()
        self._surveyed_at = time.monotonic() + _SURVEY_SECONDS
        self.queue = WorkQueue()
        cache.pods.subscribe(self._pod_changed)
        cache.quotas.subscribe(lambda quota: self._changed(quota.key.namespace))

    def expect(self, skill: ObjectKey, kind: PodKind | None) -> None:
        """Notes what a skill would claim. None says that it has no use for the pool."""
        kinds = self._kinds.setdefault(skill.namespace, {})
        if kinds.get(skill.name) != kind:
            kinds.pop(skill.name, None)
            kinds.update({skill.name: kind} if kind else {})
            self._changed(skill.namespace)
        if not kinds:
            del self._kinds[skill.namespace]

    def give_way(self, kind: Kind, key: ObjectKey, lacks_room: bool) -> None:
        """Keeps a namespace's pool empty for as long as a skill or a run lacks room for a pod."""
        before, one = self._crowded.pop(key.namespace, set()), {(kind.name, key.name)}
        if after := before | one if lacks_room else before - one:
            self._crowded[key.namespace] = after
        if bool(after) != bool(before):
            self._changed(key.namespace)

    def ready(self, namespace: str, kind: PodKind) -> list[CachedPod]:
        """Returns the pods that a revision of this kind may claim."""
        pods = self._waiting.get(namespace, {}).values()
        return [
            pod
            for pod in pods
            if pod.ready and pod.label(names.WARM_LABEL) == self._hash(kind)
            if self._holds_key(pod, self._runner_client.signing_keys)
        ]

    async def reconcile(self, key: ObjectKey) -> float | None:
        """Brings one namespace's pool to its size. The key has no name."""
        namespace = key.namespace
        has_quota = bool(self._cache.quotas.of(ObjectKey(namespace, BOUNDS)))
        size = pool_size(self._platform.warm_pools, namespace, has_quota=has_quota)
        if namespace in self._crowded:
            size = 0
        places = share_out(size, Counter(self._kinds.get(namespace, {}).values()))
        kinds = {self._hash(kind): kind for kind in places}
        pods = sorted(self._waiting.get(namespace, {}).values(), key=lambda pod: not pod.ready)
        spent, spare = [], []
        for pod in pods:
            kind = kinds.get(pod.label(names.WARM_LABEL) or "")
            if self._is_spent(pod):
                spent.append(pod)
            elif kind and places[kind]:
                places[kind] -= 1
            else:
                spare.append(pod)
        room = 0
        if time.monotonic() < self._surveyed_at and self._cache.skills_in(namespace):
            room = size - (len(pods) - len(spent) - len(spare)) - places.total()
        for pod in (*spent, *spare[room:]):
            await self._client.delete(POD, pod.metadata)
        try:
            for kind in places.elements():
                await self._add(namespace, kind)
        except ApiError as error:
            if not error.refused:
                raise
            if "being terminated" not in str(error):  # Its namespace is being deleted.
                log.warning("the warm pool of %s cannot be filled: %s", namespace, error)
            return _RECHECK_SECONDS
        return _RECHECK_SECONDS if pods else None

    async def _add(self, namespace: str, kind: PodKind) -> None:
        name, signing_key = f"skill-warm-{secrets.token_hex(5)}", self._runner_client.signing_key
        wanted = warm_pod(kind, self._platform, signing_key, namespace, name)
        created = await self._client.create(POD, owned_by_installation(self._cache, wanted))
        self._cache.pods.put(created)

    def _is_spent(self, pod: CachedPod) -> bool:
        if pod.ended:
            return seconds_since(pod.metadata.created_at, time.time()) >= _RECHECK_SECONDS
        return not self._holds_key(pod, [self._runner_client.signing_key])

    def _holds_key(self, pod: CachedPod, signing_keys: list[bytes]) -> bool:
        subject = token_subject(*pod.key)
        return any(pod.token_hash == hashed_token(key, subject) for key in signing_keys)

    def _pod_changed(self, changed: CachedPod) -> None:
        if not changed.label(names.WARM_LABEL):
            return
        (namespace, name), pod = changed.key, self._cache.pods.get(*changed.key)
        waiting = self._waiting.setdefault(namespace, {})
        waiting.pop(name, None)
        if pod and pod.label(names.WARM_LABEL) and not (pod.skill or pod.terminating):
            waiting[name] = pod
        if not waiting:
            del self._waiting[namespace]
        if not changed.skill:
            self._changed(namespace)

    def _changed(self, namespace: str) -> None:
        def queue() -> None:
            self._due.remove(namespace)
            self.queue.add(ObjectKey(namespace, ""))

        if namespace not in self._due:
            self._due.add(namespace)
            asyncio.get_running_loop().call_later(_REFILL_SECONDS, queue)
