"""`skillctl mcp`."""

import contextlib
import json
import os
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import MISUSED, fail, note
from skill_operator.cli.sandbox_consent import require_sandbox
from skill_operator.cli.status_printer import status_printer

if TYPE_CHECKING:
    from aiohttp import ClientSession

    from skill_operator.local.mounts import Mounts


def mcp(
    folder: Annotated[
        Path | None,
        typer.Argument(exists=True, help="A skill, or a folder of them. Default: the cluster's."),
    ] = None,
    max_tools: Annotated[
        int | None,
        typer.Option(min=0, help="Past this many skills, list only search, read and call."),
    ] = None,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    unconfined: options.Unconfined = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Offer a folder's skills, or a cluster's, to an MCP client over stdio."""
    if folder:
        import uvloop

        require_sandbox(unconfined)
        gateway = _local_gateway(folder, options.read_mounts(workdir, env_file), max_tools)
        uvloop.run(_bridge(gateway, starting=True))
    elif workdir or env_file or max_tools is not None:
        fail("--workdir, --env-file and --max-tools need a folder", MISUSED)
    else:
        from skill_operator.cli.clients.cluster import TokenSource, gateway_session, on_cluster

        on_cluster(
            context,
            lambda client: _bridge(
                gateway_session(TokenSource(client, operator_namespace, account, namespace))
            ),
        )


async def _bridge(
    gateway: contextlib.AbstractAsyncContextManager["ClientSession"], *, starting: bool = False
) -> None:
    import asyncio
    import signal

    from mcp import MCPError

    from skill_operator.cli.clients.mcp_bridge import McpBridge

    async with gateway as session:
        serving = asyncio.create_task(McpBridge(session).serve(starting=starting))
        over = asyncio.Event()
        serving.add_done_callback(lambda _: over.set())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, over.set)
        await over.wait()
    if not serving.done():
        os._exit(0)  # the thread that reads stdin cannot be interrupted
    try:
        serving.result()
    except MCPError as error:
        fail(error.message)


@contextlib.asynccontextmanager
async def _local_gateway(
    folder: Path, mounts: "Mounts", max_tools: int | None
) -> AsyncIterator["ClientSession"]:
    """The gateway of `serve`, behind a token that only this process knows.

    It is entered at once. Requests wait in the listener's backlog until the skills have started.
    """
    import asyncio

    import aiohttp

    from skill_operator.gateway.app import Server, application, listen
    from skill_operator.gateway.http.front import HttpFront
    from skill_operator.local.server import serve_folder

    token, listener = secrets.token_urlsafe(), listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    headers = {"Authorization": f"Bearer {token}"}
    limit = defaults.MAX_MCP_TOOLS if max_tools is None else max_tools
    started, leaving = asyncio.Event(), asyncio.Event()

    async def serve() -> None:
        async with serve_folder(
            folder,
            mounts,
            announce=status_printer(),
            audit=lambda line: note(json.dumps(line)),
            token=token,
        ) as local:
            started.set()
            server = Server(application(HttpFront(local.pipeline), max_mcp_tools=limit))
            serving = asyncio.create_task(server.serve([listener]))
            await leaving.wait()
            server.should_exit = True
            await serving

    async with asyncio.TaskGroup() as group:
        task = group.create_task(serve())
        async with aiohttp.ClientSession(
            url, headers=headers, timeout=aiohttp.ClientTimeout()
        ) as session:
            yield session
        leaving.set()
        if not started.is_set():
            task.cancel()
