"""The cached form of an EndpointSlice."""

from dataclasses import dataclass
from typing import Self

from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object


@dataclass(frozen=True, slots=True)
class CachedEndpointSlice(CachedObject):
    addresses: list[str]
    ports: list[int]

    @classmethod
    def parse(cls, body: Object) -> Self:
        endpoints = body.get("endpoints") or []
        addresses = sorted(address for endpoint in endpoints for address in endpoint["addresses"])
        ports = sorted(port["port"] for port in body.get("ports") or [])
        return cls(Metadata.parse(body), addresses, ports)
