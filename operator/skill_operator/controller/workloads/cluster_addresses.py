"""Finds the addresses of the API server and of DNS, which a NetworkPolicy cannot name."""

import re
from ipaddress import ip_network
from pathlib import Path

from skill_operator.api.names import GATEWAY_LABELS, PACKAGES_PORT
from skill_operator.contract.permissions import Peer
from skill_operator.controller.resources.network import ClusterAddresses
from skill_operator.kube.kinds import ENDPOINT_SLICE, Object
from skill_operator.kube.store import Store, slim


def _slim_slice(body: Object) -> Object:
    ports = sorted(port["port"] for port in body.get("ports") or [])
    found = sorted(address for end in body.get("endpoints") or [] for address in end["addresses"])
    return slim(body, addresses=found, ports=ports)


class AddressFinder:
    def __init__(self) -> None:
        self.slices = Store(
            ENDPOINT_SLICE, selector="kubernetes.io/service-name=kubernetes", shrink=_slim_slice
        )
        resolver = Path("/etc/resolv.conf").read_text()
        self._name_servers = re.findall(r"(?m)^nameserver\s+([0-9a-fA-F.:]+)", resolver)

    def cluster_addresses(self, operator_namespace: str) -> ClusterAddresses:
        found = self.slices.get("default", "kubernetes") or {"addresses": []}
        peers = [Peer(cidr=ip_network(ip), ports=found["ports"]) for ip in found["addresses"]]
        packages = Peer(
            namespace=operator_namespace, pod_labels=GATEWAY_LABELS, ports=[PACKAGES_PORT]
        )
        return ClusterAddresses(self._name_servers, peers, [packages])
