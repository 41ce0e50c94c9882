"""Compares network peers. A range means its addresses, less the private ranges inside it."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from skill_operator.contract.permissions import Peer

Network = IPv4Network | IPv6Network

INTERNET = [Peer(cidr=ip_network("0.0.0.0/0")), Peer(cidr=ip_network("::/0"))]
PRIVATE = [
    ip_network(text)
    for text in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15"),
        *("127.0.0.0/8", "169.254.0.0/16", "240.0.0.0/4", "168.63.129.16/32"),
        *("fc00::/7", "fe80::/10"),
    )
]


def within(inner: Network, outer: Network) -> bool:
    same_version = inner.version == outer.version
    return same_version and inner.prefixlen >= outer.prefixlen and inner.network_address in outer


def excepted(cidr: Network, private: Iterable[Network]) -> list[Network]:
    """Lists the private ranges that lie inside `cidr`, and so are not part of it."""
    return [hole for hole in private if within(hole, cidr) and hole != cidr]


def covers(granted: Peer, asked: Peer, private: Iterable[Network]) -> bool:
    """Says whether a grant allows all that a skill asks for in one peer."""
    if granted.ports and not (asked.ports and set(asked.ports) <= set(granted.ports)):
        return False
    if granted.cidr and asked.cidr:
        holes = excepted(granted.cidr, private)
        return within(asked.cidr, granted.cidr) and not any(within(asked.cidr, h) for h in holes)
    return (
        granted.namespace == asked.namespace
        and granted.pod_labels.items() <= asked.pod_labels.items()
    )
