"""Defines the key by which a Kubernetes object, or its counterpart under `serve`, is known."""

from typing import NamedTuple


class ObjectKey(NamedTuple):
    namespace: str
    """It is empty for an object that belongs to the whole cluster."""
    name: str

    def __str__(self) -> str:
        return "/".join(self)
