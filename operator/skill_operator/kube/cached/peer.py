"""The cached forms of the pods and Services in a namespace that skills name as a peer."""

from dataclasses import dataclass
from typing import Self

from skill_operator.kube.cached.metadata import CachedObject, Metadata
from skill_operator.kube.kinds import Object


@dataclass(frozen=True, slots=True)
class CachedPeerPod(CachedObject):
    labels: dict[str, str]
    addresses: list[str]
    """It is empty for a pod that has ended, or that has the node's addresses."""
    named_ports: dict[str, int]

    @classmethod
    def parse(cls, body: Object) -> Self:
        spec, status = body["spec"], body.get("status", {})
        has_none = spec.get("hostNetwork") or status.get("phase") in ("Succeeded", "Failed")
        containers = spec.get("initContainers", []) + spec["containers"]
        ports = [port for container in containers for port in container.get("ports", [])]
        return cls(
            Metadata.parse(body),
            labels=body["metadata"].get("labels") or {},
            addresses=[] if has_none else [each["ip"] for each in status.get("podIPs", [])],
            named_ports={port["name"]: port["containerPort"] for port in ports if "name" in port},
        )

    def has(self, labels: dict[str, str]) -> bool:
        return labels.items() <= self.labels.items()


@dataclass(frozen=True, slots=True)
class CachedService(CachedObject):
    selector: dict[str, str]
    addresses: list[str]
    targets: dict[int, int | str]
    """The pods' port, by number or by name, behind each of its TCP ports."""

    @classmethod
    def parse(cls, body: Object) -> Self:
        spec = body["spec"]
        ports = [port for port in spec.get("ports", []) if port["protocol"] == "TCP"]
        return cls(
            Metadata.parse(body),
            selector=spec.get("selector") or {},
            addresses=[address for address in spec.get("clusterIPs", []) if address != "None"],
            targets={port["port"]: port["targetPort"] for port in ports},
        )
