"""Tells runners the addresses of an in-cluster peer: its pods, and the Services that lead to them.

It watches a namespace from when a runner asks about it until none has for an hour.
`runner/network/peers.py` is the other side.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.tickets.peer import verified_peer
from skill_operator.contract.grants.permissions import Peer
from skill_operator.kube.cached.peer import CachedPeerPod, CachedService
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import POD, SERVICE
from skill_operator.kube.store import Store

_SYNC_SECONDS = 4
_IDLE_SECONDS = 3600


def addresses_of(
    peer: Peer, pods: Iterable[CachedPeerPod], services: Iterable[CachedService]
) -> dict[str, list[int]]:
    """Returns the ports that the peer has at each address. An empty list means all.

    As in a NetworkPolicy, a peer's ports are those of its pods. A Service counts only if every pod
    behind it does, since the runner cannot choose among them.
    """
    pods = list(pods)
    found = {ip: peer.ports for pod in pods if pod.has(peer.pod_labels) for ip in pod.addresses}
    for service in services:
        behind = [pod for pod in pods if pod.has(service.selector)]
        if not service.selector or not behind:
            continue
        if all(pod.has(peer.pod_labels) for pod in behind) and (
            ports := [
                port
                for port, target in service.targets.items()
                if not peer.ports or _ports_behind(target, behind) <= set(peer.ports)
            ]
        ):
            found |= dict.fromkeys(service.addresses, ports)
    return found


def _ports_behind(target: int | str, pods: list[CachedPeerPod]) -> set[int]:
    if isinstance(target, int):
        return {target}
    return {pod.named_ports[target] for pod in pods if target in pod.named_ports}


class _Namespace:
    def __init__(self, client: KubeClient, name: str) -> None:
        self.pods, self.services = Store(POD, CachedPeerPod), Store(SERVICE, CachedService)
        self.informers = [
            Informer(client, self.pods, name, optional=True),
            Informer(client, self.services, name, optional=True),
        ]
        self.tasks = [asyncio.create_task(informer.run()) for informer in self.informers]
        self.expiry: asyncio.TimerHandle | None = None


class PeerDirectory:
    def __init__(self, client: KubeClient, runner_client: RunnerClient) -> None:
        self._client, self._runner_client = client, runner_client
        self._namespaces: dict[str, _Namespace] = {}
        self.route = Route("/peer", self._answer)

    def close(self) -> None:
        for name in list(self._namespaces):
            self._stop_watching(name)

    def _watched(self, name: str) -> _Namespace:
        if name not in self._namespaces:
            self._namespaces[name] = _Namespace(self._client, name)
        namespace, loop = self._namespaces[name], asyncio.get_running_loop()
        if namespace.expiry:
            namespace.expiry.cancel()
        namespace.expiry = loop.call_later(_IDLE_SECONDS, self._stop_watching, name)
        return namespace

    def _stop_watching(self, name: str) -> None:
        if namespace := self._namespaces.pop(name, None):
            for task in namespace.tasks:
                task.cancel()

    async def _answer(self, request: Request) -> JSONResponse:
        ticket = request.headers.get("authorization", "").removeprefix("Bearer ")
        peer = verified_peer(ticket, self._runner_client.signing_keys)
        if not peer or not peer.namespace:
            return JSONResponse({"message": "the gateway does not know this pod's key"}, 401)
        namespace = self._watched(peer.namespace)
        with suppress(TimeoutError):
            async with asyncio.timeout(_SYNC_SECONDS):
                await asyncio.gather(*(each.synced.wait() for each in namespace.informers))
        cannot_list = f"the gateway cannot list the pods and Services of {peer.namespace}"
        if any(each.refusal for each in namespace.informers):
            fix = "Add that namespace to the chart's peerNamespaces"
            return JSONResponse({"message": f"{cannot_list}. {fix}"}, 403)
        if not all(each.synced.is_set() for each in namespace.informers):
            return JSONResponse({"message": f"{cannot_list} just now"}, 503)
        return JSONResponse({"addresses": addresses_of(peer, namespace.pods, namespace.services)})
