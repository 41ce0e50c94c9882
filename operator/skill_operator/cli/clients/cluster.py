"""Reaches a cluster, and its gateway, with nothing but a kubeconfig."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

import aiohttp

from skill_operator.api import names
from skill_operator.cli.output import fail
from skill_operator.kube.cached.pod import slim_pod
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.forward import forwarded
from skill_operator.kube.kinds import POD, SERVICE_ACCOUNT

T = TypeVar("T")

_TOKEN_SECONDS = 600


def on_cluster(context: str | None, work: Callable[[KubeClient], Awaitable[T]]) -> T:
    async def main() -> T:
        async with contextlib.aclosing(await KubeClient.from_kubeconfig(context)) as client:
            return await work(client)

    try:
        return asyncio.run(main())
    except (ApiError, aiohttp.ClientError) as error:
        fail(str(error))


@dataclass
class TokenSource:
    """Mints tokens for a ServiceAccount, and a new one before the last runs out."""

    client: KubeClient
    operator_namespace: str
    account: str | None
    namespace: str | None = None
    seconds: int = _TOKEN_SECONDS
    _current: tuple[str, float] = ("", 0)

    async def get(self) -> str:
        if time.time() >= self._current[1]:
            default = f"{self.operator_namespace}/{names.CALLER_ACCOUNT}"
            namespace, _, name = (self.account or default).rpartition("/")
            path = SERVICE_ACCOUNT.path(namespace or self.namespace or self.client.namespace, name)
            spec = {"audiences": [names.AUDIENCE], "expirationSeconds": self.seconds}
            try:
                minted = await self.client.request("POST", f"{path}/token", {"spec": spec})
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                fix = "Check --operator-namespace, or pass --service-account NAMESPACE/NAME"
                raise ApiError(error.status, f"cannot mint a token: {error}. {fix}") from error
            self._current = minted["status"]["token"], time.time() + self.seconds / 2
        return self._current[0]


def skill_path(tokens: TokenSource, name: str) -> str:
    namespace = tokens.namespace or tokens.client.namespace
    return f"/v1/namespaces/{quote(namespace, safe='')}/skills/{quote(name, safe='')}"


@contextlib.asynccontextmanager
async def gateway_session(tokens: TokenSource) -> AsyncIterator[aiohttp.ClientSession]:
    """A session whose paths lead to a gateway, as the tokens' ServiceAccount."""
    client, namespace = tokens.client, tokens.operator_namespace

    async def ready_gateway() -> str:
        pods = list(map(slim_pod, await client.items(POD, namespace, names.GATEWAY_SELECTOR)))
        ready = [pod for pod in pods if pod["ready"]]
        # A stopping gateway serves until another is ready.
        if usable := ready or [pod for pod in pods if pod["leaving"] and pod["running"]]:
            return str(usable[0]["metadata"]["name"])
        raise ApiError(404, f"no gateway is ready in {namespace}; check --operator-namespace")

    async def authorise(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.headers["Authorization"] = f"Bearer {await tokens.get()}"
        return await send(request)

    async with (
        forwarded(client, namespace, ready_gateway, names.HTTP_PORT) as port,
        aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", middlewares=[authorise], timeout=aiohttp.ClientTimeout()
        ) as session,
    ):
        yield session
