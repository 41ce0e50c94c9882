"""The cached forms of roles and their bindings, from which a gateway learns who may call what."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from skill_operator.api import names
from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object

_INVOKE = {
    "verbs": {"*", "create"},
    "apiGroups": {"*", names.GROUP},
    "resources": {"*", "*/invoke", "skills/invoke"},
}


def _allows_invoke(rule: Object) -> bool:
    return all(wanted.intersection(rule.get(field) or []) for field, wanted in _INVOKE.items())


@dataclass(frozen=True, slots=True)
class CachedRole(CachedObject):
    """A Role or a ClusterRole."""

    skills: frozenset[str]
    """The names of the skills that the role lets one call. An empty name stands for all."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        rules = filter(_allows_invoke, body.get("rules") or [])
        skills = frozenset(name for rule in rules for name in rule.get("resourceNames") or [""])
        return cls(Metadata.parse(body), skills)


class Subject(NamedTuple):
    kind: str
    """`User` or `Group`. A ServiceAccount is given as the user that it signs in as."""
    name: str


def _subject(entry: Object, binding_namespace: str) -> Subject:
    if entry["kind"] != "ServiceAccount":
        return Subject(entry["kind"], entry["name"])
    namespace = entry.get("namespace") or binding_namespace
    return Subject("User", f"system:serviceaccount:{namespace}:{entry['name']}")


@dataclass(frozen=True, slots=True)
class CachedBinding(CachedObject):
    """A RoleBinding or a ClusterRoleBinding."""

    role_kind: str
    role_name: str
    subjects: frozenset[Subject]

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata, role, entries = Metadata.parse(body), body["roleRef"], body.get("subjects") or []
        subjects = frozenset(_subject(entry, metadata.key.namespace) for entry in entries)
        return cls(metadata, role["kind"], role["name"], subjects)
