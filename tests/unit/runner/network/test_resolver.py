"""The runner's own answers to DNS queries, as dnspython reads them."""

import dns.message
import dns.rrset
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.runner.network.addresses import parse
from skill_operator.runner.network.dns import messages, resolver
from skill_operator.runner.network.rules import HostRule, PeerRule, Rules

SUFFIX = ".team.svc.cluster.local"
HOSTS = [HostRule(host, [443]) for host in ("api.example", "*.cdn.example", f"own{SUFFIX}")]


@pytest.fixture(autouse=True)
def _in_a_pod(monkeypatch):
    monkeypatch.setattr(resolver, "_read_settings", lambda: resolver._Settings([], SUFFIX))


def host_of(name, kind="A", mocked=False, **rules):
    """The host for which the answer stands, or else `forwarded` or the reply's code."""
    names, query = (
        resolver.Resolver(Rules("", "", HOSTS, **rules)),
        dns.message.make_query(name, kind),
    )
    wire = names.answer(messages.read_query(query.to_wire()), mocked=mocked)
    if wire is None:
        return "forwarded"
    reply = dns.message.from_wire(wire)
    assert query.is_response(reply)
    return (
        names.host_behind(parse(reply.answer[0][0].address)) if reply.answer else reply.rcode().name
    )


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("API.Example", "A", "api.example"),
        ("api.example", "AAAA", "api.example"),
        (f"api.example{SUFFIX}", "A", "api.example"),
        (f"a.cdn.example{SUFFIX}", "A", "a.cdn.example"),
        (f"own{SUFFIX}", "A", f"own{SUFFIX}"),
        (f"own{SUFFIX}{SUFFIX}", "A", f"own{SUFFIX}"),
        (f"other.example{SUFFIX}", "A", "other.example"),
        ("other.example", "TXT", "NOERROR"),
        ("a\\032b.example", "A", "NXDOMAIN"),
        ("api\\.example", "A", "NXDOMAIN"),
    ],
)
def test_with_only_hosts_no_name_is_forwarded(name, kind, expected):
    assert host_of(name, kind) == expected


@pytest.mark.parametrize("rules", [{"api_server": True}, {"peers": [PeerRule([], "10.0.0.0/8")]}])
def test_other_grants_get_real_answers_except_in_a_mocked_example(rules):
    assert host_of("api.example", **rules) == "api.example"
    assert host_of("other.example", **rules) == "forwarded"
    assert host_of("other.example", mocked=True, **rules) == "other.example"


def test_the_addresses_of_a_real_reply_are_found_behind_its_aliases():
    reply = dns.message.make_response(dns.message.make_query("www.example.", "A"))
    reply.answer.append(dns.rrset.from_text("www.example.", 5, "IN", "CNAME", "a.example."))
    reply.answer.append(dns.rrset.from_text("a.example.", 5, "IN", "A", "1.2.3.4"))
    reply.answer.append(dns.rrset.from_text("a.example.", 5, "IN", "AAAA", "2600::1"))
    assert list(map(str, messages.addresses_in(reply.to_wire()))) == ["1.2.3.4", "2600::1"]


@settings(derandomize=True)
@given(st.binary(max_size=60), st.booleans())
def test_any_bytes_are_read_without_an_error(tail, has_header):
    data = bytes([0, 1, 1, 0, 0, 1, 0, 2, 0, 0, 0, 0]) * has_header + tail
    query = messages.read_query(data)
    assert query is None or messages.reply(query, None)[:2] == data[:2]
    assert len(list(messages.addresses_in(data))) <= len(data)
