"""Forwards a port over the API server's WebSocket, so that no kubectl is needed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp

from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import POD

_DATA = b"\0"
"""Each message begins with the number of its channel, and this is the data channel."""


async def _tunnel(
    session: aiohttp.ClientSession, url: str, port: int
) -> aiohttp.ClientWebSocketResponse:
    try:
        socket = await session.ws_connect(
            url, params={"ports": port}, protocols=["v4.channel.k8s.io"], max_msg_size=0
        )
    except aiohttp.WSServerHandshakeError as error:
        message = f"cannot forward a port (HTTP {error.status}); that needs pods/portforward"
        raise ApiError(error.status, message) from error
    # The data channel and the error channel each begin by naming the port.
    for _ in range(2):
        await socket.receive()
    return socket


@contextlib.asynccontextmanager
async def forwarded(
    client: KubeClient, namespace: str, choose_pod: Callable[[], Awaitable[str]], port: int
) -> AsyncIterator[int]:
    """Yields a port on 127.0.0.1. Each connection chooses its pod, so pods may come and go."""

    async def tunnel() -> aiohttp.ClientWebSocketResponse:
        url = f"{client.server}{POD.path(namespace, await choose_pod())}/portforward"
        return await _tunnel(session, url, port)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def send_to_pod() -> None:
            with contextlib.suppress(OSError):
                while chunk := await reader.read(2**16):
                    await socket.send_bytes(_DATA + chunk)
            await socket.close()

        with (
            contextlib.closing(writer),
            contextlib.suppress(ApiError, aiohttp.ClientError, OSError, asyncio.CancelledError),
        ):
            async with await tunnel() as socket:
                sending = asyncio.create_task(send_to_pod())
                async for message in socket:
                    if message.type != aiohttp.WSMsgType.BINARY or message.data[:1] != _DATA:
                        break
                    writer.write(message.data[1:])
                    await writer.drain()
                sending.cancel()

    async with client.session() as session:
        # One tunnel is tried now, so that the user sees a refusal and not just a closed connection.
        await (await tunnel()).close()
        server = await asyncio.start_server(relay, "127.0.0.1", 0)
        with contextlib.closing(server):
            yield server.sockets[0].getsockname()[1]
