"""The addresses that a gateway tells a runner for an in-cluster peer."""

from contextlib import aclosing, closing

import httpx
import pytest
from starlette.applications import Starlette

from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.tickets.peer import peer_ticket, verified_peer
from skill_operator.contract.grants.permissions import Peer
from skill_operator.gateway.cluster import peers
from skill_operator.gateway.cluster.peers import PeerDirectory, addresses_of
from skill_operator.kube.cached.peer import CachedPeerPod, CachedService
from tests.harness.catalog import Api
from tests.harness.gateway import until

METADATA = {"name": "a", "uid": "1", "resourceVersion": "1"}


def pod(address, app, phase="Running", **spec):
    spec["containers"] = [{"ports": [{"name": "sql", "containerPort": 5432}]}]
    status = {"phase": phase, "podIPs": [{"ip": address}]}
    metadata = METADATA | {"labels": {"app": app, "tier": "data"}}
    return CachedPeerPod.parse({"metadata": metadata, "spec": spec, "status": status})


def service(address, selector):
    targets = {15432: "sql", 80: 8080}
    ports = [{"port": port, "targetPort": to, "protocol": "TCP"} for port, to in targets.items()]
    spec = {"clusterIPs": [address], "selector": selector, "ports": ports}
    return CachedService.parse({"metadata": METADATA, "spec": spec})


PODS = [
    pod("orders", "orders"),
    pod("wages", "wages"),
    pod("ended", "orders", "Succeeded"),
    pod("node", "orders", hostNetwork=True),
]
SERVICES = [
    service("to orders", {"app": "orders"}),
    service("to both", {"tier": "data"}),
    service("to anywhere", None),
    service("None", {"app": "orders"}),
]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {"orders": [], "wages": [], "to orders": [15432, 80], "to both": [15432, 80]}),
        (
            {"pod_labels": {"app": "orders"}, "ports": [5432]},
            {"orders": [5432], "to orders": [15432]},
        ),
        ({"pod_labels": {"app": "orders"}, "ports": [80]}, {"orders": [80]}),
        ({"pod_labels": {"app": "none"}}, {}),
    ],
)
def test_a_peer_is_its_pods_and_the_services_that_lead_only_to_them(fields, expected):
    assert addresses_of(Peer(namespace="data", **fields), PODS, SERVICES) == expected


async def test_a_namespace_is_watched_only_while_runners_ask_about_it(monkeypatch):
    monkeypatch.setattr(peers, "_IDLE_SECONDS", 0.2)
    headers = {"Authorization": f"Bearer {peer_ticket(b'key', Peer(namespace='data'))}"}
    async with aclosing(RunnerClient(b"key")) as runner_client:
        with closing(PeerDirectory(Api(0), runner_client)) as directory:
            transport = httpx.ASGITransport(Starlette(routes=[directory.route]))
            async with httpx.AsyncClient(transport=transport, headers=headers) as http:
                for _ in range(2):
                    assert (await http.get("http://gateway/peer")).json() == {"addresses": {}}
                    await until(lambda: not directory._namespaces)


def test_a_ticket_is_good_for_its_own_peer_alone():
    peer = Peer(namespace="data", pod_labels={"app": "orders"})
    ticket, wider = peer_ticket(b"old", peer), peer_ticket(b"other", Peer(namespace="data"))
    assert verified_peer(ticket, [b"new", b"old"]) == peer
    for forged in (wider, f"{wider.partition('.')[0]}.{ticket.partition('.')[2]}", "", "é.é"):
        assert verified_peer(forged, [b"old"]) is None
