"""Watches RBAC to learn where a caller may hold `skills/invoke`, so that a list reviews only that.

It grants nothing by itself: an access review confirms whatever it finds.
"""

import asyncio
from collections.abc import Iterator

from skill_operator.api import names
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.stages.authorise import Caller
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import ROLE, ROLE_BINDING, Kind, Object, key_of
from skill_operator.kube.store import Store, slim

_CLUSTER_ROLE = Kind(ROLE.api_version, "ClusterRole", "clusterroles", namespaced=False)
_CLUSTER_ROLE_BINDING = Kind(
    ROLE.api_version, "ClusterRoleBinding", "clusterrolebindings", namespaced=False
)
_INVOKE = {
    "verbs": {"*", "create"},
    "apiGroups": {"*", names.GROUP},
    "resources": {"*", "*/invoke", "skills/invoke"},
}
_SYNC_SECONDS = 5


def _slim_role(body: Object) -> Object:
    """Keeps the names of the skills that it lets one call. An empty name stands for all."""
    skills = {
        name
        for rule in body.get("rules") or []
        if all(not wanted.isdisjoint(rule.get(field) or []) for field, wanted in _INVOKE.items())
        for name in rule.get("resourceNames") or [""]
    }
    return slim(body, skills=skills)


def _slim_binding(body: Object) -> Object:
    def subject(entry: Object) -> tuple[str, str]:
        if entry["kind"] != "ServiceAccount":
            return entry["kind"], entry["name"]
        namespace = entry.get("namespace") or key_of(body).namespace
        return "User", f"system:serviceaccount:{namespace}:{entry['name']}"

    role = body["roleRef"]["kind"], body["roleRef"]["name"]
    return slim(body, role=role, subjects={subject(entry) for entry in body.get("subjects") or []})


class Grants:
    def __init__(self, client: KubeClient, namespaces: list[str]) -> None:
        self._roles = {k.name: Store(k, shrink=_slim_role) for k in (ROLE, _CLUSTER_ROLE)}
        self._bindings = [
            Store(kind, shrink=_slim_binding) for kind in (ROLE_BINDING, _CLUSTER_ROLE_BINDING)
        ]
        self._informers = [
            informer
            for store in (*self._roles.values(), *self._bindings)
            for informer in Informer.for_each(
                client, store, namespaces if store.kind.namespaced else []
            )
        ]

    async def run(self) -> None:
        await asyncio.gather(*(informer.run() for informer in self._informers))

    async def of(self, caller: Caller, namespaces: set[str]) -> set[ObjectKey]:
        """Each namespace and skill that a binding gives the caller. An empty part means all."""
        try:
            async with asyncio.timeout(_SYNC_SECONDS):
                for informer in self._informers:
                    if not informer.namespace or informer.namespace in namespaces:
                        await informer.synced.wait()
        except TimeoutError:
            raise Failure(
                ErrorKind.UNAVAILABLE, "the gateway cannot read RBAC's roles now"
            ) from None
        return set(self._granted({("User", caller.name), *(("Group", g) for g in caller.groups)}))

    def _granted(self, subjects: set[tuple[str, str]]) -> Iterator[ObjectKey]:
        for store in self._bindings:
            for binding in store:
                if not subjects.isdisjoint(binding["subjects"]):
                    namespace, (kind, name) = key_of(binding).namespace, binding["role"]
                    role = self._roles[kind].get(namespace if kind == ROLE.name else "", name)
                    yield from (
                        ObjectKey(namespace, skill) for skill in (role["skills"] if role else ())
                    )
