"""Watches RBAC to learn where a caller may hold `skills/invoke`, so that a list reviews only that.

It grants nothing by itself: an access review confirms whatever it finds.
"""

import asyncio
from typing import NamedTuple

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Caller
from skill_operator.kube.cached.rbac import CachedBinding, CachedRole, Subject
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import ROLE, ROLE_BINDING, Kind
from skill_operator.kube.store import Store

_CLUSTER_ROLE = Kind(ROLE.api_version, "ClusterRole", "clusterroles", namespaced=False)
_CLUSTER_ROLE_BINDING = Kind(
    ROLE.api_version, "ClusterRoleBinding", "clusterrolebindings", namespaced=False
)
_SYNC_SECONDS = 5


class Grant(NamedTuple):
    namespace: str
    skills: frozenset[str]


class Grants:
    def __init__(self, client: KubeClient, namespaces: list[str]) -> None:
        self._roles = {kind.name: Store(kind, CachedRole) for kind in (ROLE, _CLUSTER_ROLE)}
        self._bindings = [
            Store(kind, CachedBinding) for kind in (ROLE_BINDING, _CLUSTER_ROLE_BINDING)
        ]
        self._informers = [
            informer
            for store in (*self._roles.values(), *self._bindings)
            for informer in Informer.for_each(client, store, namespaces)
        ]

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers))

    def stale_seconds(self) -> float:
        return max(informer.stale_seconds for informer in self._informers)

    async def of(self, caller: Caller, namespaces: set[str]) -> set[Grant]:
        """Returns what each binding gives the caller. An empty namespace or name means all."""
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                for informer in self._informers:
                    if not informer.namespace or informer.namespace in namespaces:
                        await informer.synced.wait()
        except TimeoutError:
            raise Failure(
                ErrorKind.UNAVAILABLE, "the gateway cannot read RBAC's roles now"
            ) from None
        subjects = {Subject("User", caller.name)}
        subjects.update(Subject("Group", group) for group in caller.groups)
        return {
            Grant(binding.key.namespace, self._skills_of(binding))
            for store in self._bindings
            for binding in store
            if not subjects.isdisjoint(binding.subjects)
        }

    def _skills_of(self, binding: CachedBinding) -> frozenset[str]:
        roles = self._roles[binding.role_kind]
        role = roles.get(binding.key.namespace if roles.kind.namespaced else "", binding.role_name)
        return role.skills if role else frozenset()
