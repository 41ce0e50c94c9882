"""Finds the addresses of the API server and of DNS, which a NetworkPolicy cannot name."""

import re
from ipaddress import ip_network
from pathlib import Path

from skill_operator.contract.grants.permissions import Peer
from skill_operator.controller.resources.network import ClusterAddresses
from skill_operator.kube.cached.endpoint_slice import CachedEndpointSlice
from skill_operator.kube.store import Store


class AddressFinder:
    def __init__(self, endpoints: Store[CachedEndpointSlice]) -> None:
        self._endpoints = endpoints
        resolver = Path("/etc/resolv.conf").read_text()
        self._name_servers = re.findall(r"(?m)^nameserver\s+([0-9a-fA-F.:]+)", resolver)

    def cluster_addresses(self) -> ClusterAddresses:
        api_server = []
        if found := self._endpoints.get("default", "kubernetes"):
            api_server = [Peer(cidr=ip_network(ip), ports=found.ports) for ip in found.addresses]
        return ClusterAddresses(self._name_servers, api_server)
