"""Which addresses each grant covers. These tables open no socket."""

from ipaddress import ip_network

import pytest

from skill_operator.runner.network.addresses import is_public, parse, private_ranges, sites_of
from skill_operator.runner.network.reach import Reach
from skill_operator.runner.network.rules import ConnectTo, HostRule, PeerRule, Rules

PUBLIC = """1.2.3.4 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0
    169.253.255.255 223.255.255.255 2600:1::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"""
NOT_PUBLIC = """0.0.0.0 0.1.2.3 10.0.0.1 100.100.100.200 127.0.0.1 127.255.0.1 168.63.129.16
    169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1
    247.1.2.3 255.255.255.255 :: ::1 ::10.0.0.1 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1
    ::ffff:10.0.0.1 ::ffff:169.254.169.254 64:ff9b::10.0.0.1 64:ff9b::169.254.169.254
    64:ff9b::127.0.0.1 64:ff9b:1::1.2.3.4 2002:a00:1::1 2001:0:1::1"""
INTERNET = ["0.0.0.0/0", "::/0"]


def peers(entries):
    """An entry is a range, perhaps with a port after a space."""
    parts = (entry.split() for entry in entries)
    return [PeerRule(list(map(int, ports)), cidr) for cidr, *ports in parts]


def reach(asked=(), policy=(), with_internet=(), cluster=()):
    rules = Rules(
        "team/skill",
        "skill-1",
        peers=peers([*asked, *with_internet]),
        policy_peers=peers(policy),
        with_internet=peers(with_internet),
        cluster_cidrs=list(cluster),
    )
    return Reach(Rules.from_json(rules.to_json()))


@pytest.mark.parametrize("address", [*PUBLIC.split(), *NOT_PUBLIC.split()])
def test_the_internet_and_hosts_are_only_at_public_addresses(address):
    expected = address in PUBLIC.split()
    assert reach(INTERNET, policy=INTERNET).by_address(parse(address), 443) == expected
    assert reach(policy=INTERNET).by_host(parse(address), 443) == expected
    assert not reach().by_address(parse(address), 443)


@pytest.mark.parametrize(
    ("grants", "address", "port", "allowed"),
    [
        ({"asked": ["10.1.0.0/16 5432"], "policy": ["10.0.0.0/8"]}, "10.1.2.3", 5432, True),
        ({"asked": ["10.1.0.0/16 5432"], "policy": ["10.0.0.0/8"]}, "::ffff:10.1.2.3", 5432, True),
        ({"asked": ["10.1.0.0/16 5432"], "policy": ["10.0.0.0/8"]}, "10.1.2.3", 22, False),
        ({"asked": ["10.1.0.0/16 5432"], "policy": ["10.0.0.0/8"]}, "10.2.0.1", 5432, False),
        ({"asked": ["10.1.0.0/16 5432"], "policy": ["10.0.0.0/8"]}, "1.2.3.4", 5432, False),
        ({"asked": ["10.1.0.0/16"]}, "10.1.2.3", 80, False),
        ({"asked": ["1.2.3.0/24"]}, "1.2.3.4", 80, True),
        ({"asked": INTERNET, "policy": ["10.0.0.0/8"]}, "10.1.2.3", 80, False),
        ({"asked": INTERNET, "with_internet": ["169.254.7.7/32 80"]}, "169.254.7.7", 80, True),
        ({"asked": INTERNET, "with_internet": ["169.254.7.7/32 80"]}, "169.254.7.7", 81, False),
        ({"asked": INTERNET, "with_internet": ["169.254.7.7/32 80"]}, "169.254.7.8", 80, False),
        ({"asked": INTERNET, "cluster": ["34.118.224.0/20"]}, "34.118.224.1", 443, False),
        ({"asked": INTERNET, "cluster": ["34.118.224.0/20"]}, "64:ff9b::34.118.224.1", 443, False),
        ({"asked": ["2600:1::/64"], "cluster": ["2600:1::/48"]}, "2600:1::5", 443, False),
    ],
)
def test_a_range_reaches_only_what_it_names(grants, address, port, allowed):
    assert reach(**grants).by_address(parse(address), port) == allowed


def test_a_host_is_at_a_private_address_only_by_the_policys_peers():
    assert reach(policy=["10.0.0.0/8 443"]).by_host(parse("10.0.0.1"), 443)
    assert not reach(policy=["10.0.0.0/8 443"]).by_host(parse("10.0.0.1"), 80)
    assert not reach(with_internet=["10.0.0.0/8"]).by_host(parse("10.0.0.1"), 443)


def test_the_site_around_a_pods_own_ipv6_address_is_not_public():
    sites = sites_of(map(parse, ["2600:1:2:3::9", "fe80::1", "fd00::2", "::1", "1.2.3.4"]))
    assert sites == [ip_network("2600:1:2::/48")]
    judged = [
        is_public(parse(each), private_ranges(sites)) for each in ("2600:1:2:f::", "2600:1:3::")
    ]
    assert judged == [False, True]


@pytest.mark.parametrize(
    ("host", "port", "granted"),
    [
        ("a.cdn.example", 443, True),
        ("a.b.cdn.example", 443, True),
        ("api.example", 443, True),
        ("a.cdn.example", 80, False),
        ("cdn.example", 443, False),
        ("evilcdn.example", 443, False),
        ("a.api.example", 443, False),
        ("api.example.org", 443, False),
    ],
)
def test_a_host_is_its_name_or_below_its_wildcard(host, port, granted):
    hosts = [HostRule("*.cdn.example", [443]), HostRule("api.example", [443])]
    assert bool(Rules("", "", hosts).for_host(host, port)) == granted


def test_connect_to_reads_as_in_curl():
    entries = [ConnectTo("a.example", 443, "::1", 0), ConnectTo("", 80, "", 8080)]
    redirect = Rules("", "", connect_to=entries).redirect
    assert redirect("a.example", 443) == ("::1", 443)
    assert redirect("b.example", 80) == ("b.example", 8080)
    assert redirect("b.example", 443) is None
