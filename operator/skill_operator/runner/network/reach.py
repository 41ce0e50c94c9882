"""Decides whether an address may be dialled. A name is resolved once, and its addresses judged."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

from . import addresses
from .addresses import Address
from .peers import PeerAddresses
from .rules import PeerRule, Rules

Allows = Callable[[Address, int], bool]
_API_SERVICE = "kubernetes.default.svc"


class AddressRefused(Exception):
    def __init__(self, address: Address) -> None:
        self.address = address


class Reach:
    """Its methods may wait for DNS or a gateway, and may raise PeersUnknown."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._in_pod = rules, bool(rules.gateway)
        cluster = list(map(ip_network, rules.cluster_cidrs))
        if self._in_pod:
            cluster += addresses.sites_of(_cluster_addresses())
        self._private = addresses.private_ranges(cluster)
        self._ranges = {
            peer.cidr: (cidr := ip_network(peer.cidr), addresses.excepted(cidr, self._private))
            for peer in (*rules.peers, *rules.policy_peers, *rules.with_internet)
            if peer.cidr
        }
        self._pods = PeerAddresses(rules.gateway) if rules.gateway else None

    def is_public(self, address: Address) -> bool:
        return addresses.is_public(address, self._private)

    def is_own(self, address: Address) -> bool:
        """Says whether an address leads into this pod, whose ports no grant opens."""
        return self._in_pod and _is_local(address)

    def by_address(self, address: Address, port: int) -> bool:
        """Says whether a grant other than for a host covers the address."""
        rules = self._rules
        if self.is_own(address):
            return False
        if self._in_range(rules.peers, address, port) and (
            self.is_public(address)
            or self._in_range([*rules.policy_peers, *rules.with_internet], address, port)
        ):
            return True
        return self._is_api_server(address, port) or self._in_pods(rules.peers, address, port)

    def by_host(self, address: Address, port: int) -> bool:
        """Says whether a granted host may be dialled at this address."""
        peers = self._rules.policy_peers
        return not self.is_own(address) and (
            self.is_public(address)
            or self._in_range(peers, address, port)
            or self._in_pods(peers, address, port)
        )

    def resolve(self, host: str, port: int, allows: Allows) -> list[tuple[Address, int]]:
        """Returns where to dial a host. Raises AddressRefused if `allows` leaves no address."""
        if redirect := self._rules.redirect(host, port):  # the user chose it, and not the skill
            return [(address, redirect[1]) for address in _look_up(redirect[0])]
        found = _look_up(f"{host}.")  # with the dot, no search domain can stand in for the host
        if allowed := [(address, port) for address in found if allows(address, port)]:
            return allowed
        raise AddressRefused(found[0])

    def _in_range(self, peers: list[PeerRule], address: Address, port: int) -> bool:
        ranges = (self._ranges[peer.cidr] for peer in peers if peer.cidr and peer.has_port(port))
        return any(
            address in cidr and addresses.is_public(address, holes) for cidr, holes in ranges
        )

    def _in_pods(self, peers: list[PeerRule], address: Address, port: int) -> bool:
        tickets = [peer.ticket for peer in peers if peer.ticket]
        return bool(self._pods and tickets and self._pods.include(tickets, address, port))

    def _is_api_server(self, address: Address, port: int) -> bool:
        if not (self._in_pod and self._rules.api_server):
            return False
        # On some clouds the variables name a load balancer, and not the Service.
        variables = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
        for host, its_port in (tuple(variables), (_API_SERVICE, "443")):
            with suppress(socket.gaierror):
                if its_port == str(port) and address in _look_up(host):
                    return True
        return False


def family_of(address: Address) -> socket.AddressFamily:
    return socket.AF_INET6 if address.version == 6 else socket.AF_INET


def _look_up(host: str) -> list[Address]:
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return [addresses.parse(str(each[4][0])) for each in found]


def _is_local(address: Address) -> bool:
    """Says whether an address is this machine's, by binding it."""
    if address.is_loopback or address.is_unspecified:
        return True
    with suppress(OSError), socket.socket(family_of(address), socket.SOCK_DGRAM) as probe:
        probe.bind((str(address), 0))
        return True
    return False


def _cluster_addresses() -> list[Address]:
    """Lists the pod's own IPv6 addresses, and that of the API server's Service."""
    found = []
    with suppress(OSError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            found.append(addresses.parse(bytes.fromhex(line.split()[0])))
    with suppress(ValueError):
        found.append(addresses.parse(os.environ.get("KUBERNETES_SERVICE_HOST", "")))
    return found
