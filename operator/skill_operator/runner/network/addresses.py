"""Says which addresses are public. A range means its addresses, less the private ranges in it."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Address = IPv4Address | IPv6Address
Range = IPv4Network | IPv6Network

_PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15"),
    *("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "240.0.0.0/4"),
    *("168.63.129.16/32", "192.0.0.0/24"),  # where Azure and Oracle serve metadata
    *("::/96", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8"),
    *("64:ff9b:1::/48", "2001::/32", "2002::/16"),  # each leads to IPv4 addresses of any kind
)
_NAT64 = IPv6Address("64:ff9b::")
_SITE_PREFIX = 48


def private_ranges(cluster: Iterable[Range] = ()) -> list[Range]:
    """Lists all that is not public: the fixed ranges, the cluster's, and both as NAT64 has them."""
    ranges = [*map(ip_network, _PRIVATE), *cluster]
    return ranges + [
        IPv6Network((_NAT64 + int(each.network_address), 96 + each.prefixlen))
        for each in ranges
        if each.version == 4
    ]


def sites_of(addresses: Iterable[Address]) -> list[Range]:
    """Returns the /48 around each global IPv6 address, which is what one site is given.

    A cluster's pods, nodes and Services have such addresses, and nothing in them says so.
    """
    private = private_ranges()
    return [
        IPv6Network((address, _SITE_PREFIX), strict=False)
        for address in addresses
        if address.version == 6 and is_public(address, private)
    ]


def parse(text: str | bytes) -> Address:
    """Reads an address. One that only wraps an IPv4 address becomes that address."""
    address = ip_address(text.partition("%")[0] if isinstance(text, str) else text)
    return getattr(address, "ipv4_mapped", None) or address


def is_public(address: Address, private: Iterable[Range]) -> bool:
    return not any(address in each for each in private)


def within(inner: Range, outer: Range) -> bool:
    same_version = inner.version == outer.version
    return same_version and inner.prefixlen >= outer.prefixlen and inner.network_address in outer


def excepted(cidr: Range, private: Iterable[Range]) -> list[Range]:
    """Lists the private ranges that lie inside `cidr`, and so are not part of it."""
    return [hole for hole in private if within(hole, cidr) and hole != cidr]
