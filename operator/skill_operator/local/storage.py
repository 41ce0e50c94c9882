"""Gives `serve` and the other local commands their workspaces, in the user's state folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from starlette.applications import Starlette
from starlette.routing import Route

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.transfers import Transfers
from skill_operator.gateway.app import Server, listen
from skill_operator.gateway.workspace_sync import WorkspaceSync
from skill_operator.local.records import state_folder
from skill_operator.storage.objects import FolderStore
from skill_operator.storage.workspaces import Workspaces


def local_workspaces() -> Workspaces:
    """Returns the workspaces that all of this user's `skillctl` processes share."""
    return Workspaces(FolderStore(state_folder() / "storage"), WorkspaceLimits())


@contextlib.asynccontextmanager
async def serving_runners(
    workspaces: Workspaces,
    transfers: Transfers,
    runner_client: RunnerClient,
    more: Sequence[Route] = (),
) -> AsyncIterator[None]:
    """Listens on loopback for the runners of this client, which fetch and save workspaces there."""
    routes = [*WorkspaceSync(workspaces, transfers, runner_client).routes(), *more]
    server, listener = Server(Starlette(routes=routes)), listen("127.0.0.1", 0)
    runner_client.gateway_address = f"127.0.0.1:{listener.getsockname()[1]}"
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
