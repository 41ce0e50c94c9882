"""Compares network peers. A range means its addresses, less the private ranges inside it."""

from collections.abc import Iterable
from ipaddress import ip_network

from skill_operator.contract.grants.permissions import Peer
from skill_operator.runner.network.addresses import Range, excepted, within

INTERNET = [Peer(cidr=ip_network("0.0.0.0/0")), Peer(cidr=ip_network("::/0"))]


def covers(granted: Peer, asked: Peer, private: Iterable[Range]) -> bool:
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
