"""Runs the gateway of `serve` inside this process for `skillctl mcp FOLDER`, and connects to it."""

import asyncio
import contextlib
import importlib
import json
import secrets
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from skill_operator.api import defaults
from skill_operator.cli.clients.gateway import GatewayClient, connect
from skill_operator.cli.output import note
from skill_operator.local.mounts import Mounts

_MCP_METHODS = "skill_operator.gateway.mcp.server"


@contextlib.asynccontextmanager
async def embedded_gateway(
    folder: Path, mounts: Mounts, max_tools: int | None
) -> AsyncIterator[GatewayClient]:
    """Serves the folder behind a token that only this process knows, and yields a client.

    It yields at once. Requests wait in the listener's backlog until the skills have started.
    """
    token = secrets.token_urlsafe()
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    limit = defaults.MAX_MCP_TOOLS if max_tools is None else max_tools
    started, stopping = asyncio.Event(), asyncio.Event()

    async def serve() -> None:
        # A thread does the slow imports, so that the client's handshake is answered meanwhile.
        for module in "local.server", "gateway.app":
            await asyncio.to_thread(importlib.import_module, f"skill_operator.{module}")
        from skill_operator.catalog.catalog import Catalog
        from skill_operator.cli.status_printer import status_printer
        from skill_operator.gateway.app import Server, application
        from skill_operator.gateway.http.front import HttpFront
        from skill_operator.local.server import serve_folder

        # The rest is loaded while the runners start.
        group.create_task(asyncio.to_thread(importlib.import_module, _MCP_METHODS))
        async with serve_folder(
            folder,
            mounts,
            on_status=status_printer(),
            audit=lambda line: note(json.dumps(line)),
            token=token,
        ) as local:
            started.set()
            front = HttpFront(local.pipeline, Catalog(local.pipeline.routes))
            server = Server(application(front, max_mcp_tools=limit))
            serving = asyncio.create_task(server.serve([listener]))
            await stopping.wait()
            server.should_exit = True
            await serving

    async with asyncio.TaskGroup() as group:
        task = group.create_task(serve())
        async with connect(f"http://127.0.0.1:{listener.getsockname()[1]}", token) as gateway:
            yield gateway
        stopping.set()
        if not started.is_set():
            task.cancel()
