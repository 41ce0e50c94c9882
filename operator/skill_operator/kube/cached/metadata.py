"""The metadata that is kept of every object, and the base class of the cached forms."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.kinds import Object, key_of, version_of

TRACKING_ANNOTATION = "argocd.argoproj.io/tracking-id"
ARGO_CD_ANNOTATIONS = (TRACKING_ANNOTATION, "argocd.argoproj.io/installation-id")
"""Argo CD counts an object toward an Application only if both of these match."""


def own_entries(entries: Mapping[str, str] | None) -> dict[str, str]:
    """Returns the labels or annotations that the operator reads. Others can be large."""
    return {
        sys.intern(name): value
        for name, value in (entries or {}).items()
        if names.GROUP in name or name in ARGO_CD_ANNOTATIONS
    }


class Owner(NamedTuple):
    name: str
    uid: str


@dataclass(frozen=True, slots=True)
class Metadata:
    key: ObjectKey
    uid: str
    version: int
    """The resourceVersion."""
    generation: int
    created_at: str
    deleted_at: str | None
    """The deletionTimestamp. It is set while a finalizer or a grace period keeps the object."""
    labels: Mapping[str, str]
    """The operator's own labels, and no others."""
    annotations: Mapping[str, str]
    """The operator's own annotations, and those by which Argo CD tracks it."""
    owners: tuple[Owner, ...]

    @classmethod
    def parse(cls, body: Object) -> Self:
        metadata = body["metadata"]
        owners = metadata.get("ownerReferences") or []
        return cls(
            key=key_of(body),
            uid=metadata["uid"],
            version=version_of(body),
            generation=metadata.get("generation", 0),
            created_at=metadata.get("creationTimestamp", ""),
            deleted_at=metadata.get("deletionTimestamp"),
            labels=own_entries(metadata.get("labels")),
            annotations=own_entries(metadata.get("annotations")),
            owners=tuple(Owner(owner["name"], owner["uid"]) for owner in owners),
        )

    @property
    def creation_order(self) -> tuple[str, int]:
        """Sorts older objects first. The version decides among those of the same second."""
        return self.created_at, self.version


@dataclass(frozen=True, slots=True)
class CachedObject:
    """An object of which only the metadata is kept. Each subclass adds what its readers need."""

    metadata: Metadata

    @classmethod
    def parse(cls, body: Object) -> Self:
        return cls(Metadata.parse(body))

    @property
    def key(self) -> ObjectKey:
        return self.metadata.key

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def skill(self) -> str | None:
        """The name of the skill that the object belongs to."""
        return self.label(names.SKILL_LABEL)

    def label(self, name: str) -> str | None:
        return self.metadata.labels.get(name)

    def annotation(self, name: str) -> str | None:
        return self.metadata.annotations.get(name)
