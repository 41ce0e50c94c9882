"""Connects to a cluster's API server, and through it to a gateway, with only a kubeconfig."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import aiohttp

from skill_operator.api import names
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli.clients.gateway import GatewayClient, connect, failure_message
from skill_operator.cli.output import fail
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.forward import forwarded
from skill_operator.kube.kinds import POD, SERVICE_ACCOUNT

T = TypeVar("T")

_TOKEN_SECONDS = 600


def with_kube_client(
    work: Callable[[KubeClient], Awaitable[T]], *, context: str | None, advice: str = ""
) -> T:
    """Runs `work` with a client of the API server. An error of the cluster ends the command.

    `advice` follows the error of a kubeconfig that cannot be used.
    """

    async def main() -> T:
        try:
            client = await KubeClient.from_kubeconfig(context)
        except ApiError as error:
            fail(f"{str(error).rstrip('.')}. {advice}" if advice else str(error))
        async with contextlib.aclosing(client):
            return await work(client)

    try:
        return asyncio.run(main())
    except (ApiError, aiohttp.ClientError) as error:
        fail(str(error))
    except Failure as failure:
        fail(failure_message(failure))


def with_gateway_client(
    work: Callable[[GatewayClient, str], Awaitable[T]],
    *,
    context: str | None,
    namespace: str | None,
    operator_namespace: str,
    account: str | None,
    advice: str = "",
) -> T:
    """Runs `work` with a client of the cluster's gateway, and with the user's namespace."""

    async def main(client: KubeClient) -> T:
        own_namespace = namespace or client.namespace
        caller = caller_account(account, own_namespace, operator_namespace)
        async with connect_to_gateway(client, operator_namespace, caller) as gateway:
            return await work(gateway, own_namespace)

    return with_kube_client(main, context=context, advice=advice)


def caller_account(option: str | None, namespace: str, operator_namespace: str) -> ObjectKey:
    """Returns the ServiceAccount that --service-account names, or else the chart's."""
    if not option:
        return ObjectKey(operator_namespace, names.CALLER_ACCOUNT)
    given_namespace, _, name = option.rpartition("/")
    return ObjectKey(given_namespace or namespace, name)


async def mint_token(client: KubeClient, account: ObjectKey, seconds: int) -> str:
    """Asks the API server for a token of the account that only the gateway accepts."""
    path = f"{SERVICE_ACCOUNT.path(*account)}/token"
    spec = {"audiences": [names.AUDIENCE], "expirationSeconds": seconds}
    try:
        minted = await client.request("POST", path, {"spec": spec})
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        fix = "Check --operator-namespace, or pass --service-account NAMESPACE/NAME"
        raise ApiError(error.status, f"cannot mint a token: {error}. {fix}") from error
    return str(minted["status"]["token"])


class _RenewingToken:
    """Holds a ServiceAccount's token, and replaces it after half of its life."""

    def __init__(self, client: KubeClient, account: ObjectKey) -> None:
        self._client = client
        self._account = account
        self._token = ""
        self._renew_at = 0.0

    async def renew(self) -> None:
        self._token = await mint_token(self._client, self._account, _TOKEN_SECONDS)
        self._renew_at = time.time() + _TOKEN_SECONDS / 2

    async def get(self) -> str:
        if time.time() >= self._renew_at:
            try:
                await self.renew()
            except ApiError as error:
                raise Failure(ErrorKind.UNAVAILABLE, str(error)) from error
        return self._token


@contextlib.asynccontextmanager
async def connect_to_gateway(
    client: KubeClient, operator_namespace: str, account: ObjectKey
) -> AsyncIterator[GatewayClient]:
    """Forwards a port to the gateways, and opens a client that calls as the ServiceAccount."""

    async def choose_pod() -> str:
        bodies = await client.items(POD, operator_namespace, names.GATEWAY_SELECTOR)
        pods = [CachedPod.parse(body) for body in bodies]
        usable = [pod for pod in pods if pod.ready]
        if not usable:
            # A stopping gateway serves until another is ready.
            usable = [pod for pod in pods if pod.terminating and pod.running]
        if not usable:
            fix = "check --operator-namespace"
            raise ApiError(404, f"no gateway is ready in {operator_namespace}; {fix}")
        return usable[0].key.name

    async with forwarded(client, operator_namespace, choose_pod, names.HTTP_PORT) as port:
        # The first token is minted now, so that a refusal shows in the terminal, and not later
        # in a browser or an MCP client.
        token = _RenewingToken(client, account)
        await token.renew()
        async with connect(f"http://127.0.0.1:{port}", token.get) as gateway:
            yield gateway
