"""A runner follows a peer's addresses, and outlasts a short absence of the gateways."""

import json
from types import SimpleNamespace

import pytest

from skill_operator.runner.network import peers
from skill_operator.runner.network.addresses import parse
from tests.harness.servers import Quiet, serving

FIRST, SECOND = parse("10.0.0.1"), parse("10.0.0.2")


def test_addresses_are_fresh_for_a_refusal_and_stale_only_without_a_gateway(monkeypatch):
    now, answer = [0.0], {"addresses": {"10.0.0.1": [5432]}}
    monkeypatch.setattr(peers, "time", SimpleNamespace(monotonic=lambda: now[0]))

    class Gateway(Quiet):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def after(seconds, address, port=5432):
        now[0] += seconds
        return known.include(["ticket"], address, port)

    with serving(Gateway) as url:
        known = peers.PeerAddresses(url.removeprefix("http://"))
        assert after(0.1, FIRST) and not after(0.1, FIRST, 22)
        answer["addresses"] = {"10.0.0.2": []}
        assert after(0.1, SECOND) and not after(0.1, FIRST)
        answer["addresses"] = {"10.0.0.1": []}
        assert not after(3, SECOND)

    assert after(100, FIRST)
    for seconds, address in ((1, SECOND), (300, FIRST)):
        with pytest.raises(peers.PeersUnknown, match="no gateway answers"):
            after(seconds, address)
