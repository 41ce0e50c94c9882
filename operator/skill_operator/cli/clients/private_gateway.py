"""Serves this user's workspaces inside this process, for the commands that have no server."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from starlette.applications import Starlette

from skill_operator.api import defaults
from skill_operator.api.platform import RunLimits
from skill_operator.api.revision import Revision
from skill_operator.base.errors import Failure
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import RouteTable
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.catalog.catalog import Catalog
from skill_operator.cli.clients.gateway import GatewayClient, connect, failure_message
from skill_operator.cli.output import fail
from skill_operator.contract.definition import Files
from skill_operator.gateway.app import Server, listen
from skill_operator.gateway.http.front import HttpFront
from skill_operator.local.access import LocalUser
from skill_operator.local.runs.store import LocalRunStore
from skill_operator.local.storage import local_workspaces

T = TypeVar("T")


async def _no_files(_revision: Revision, _upcoming: object) -> Files:
    return {}


@contextlib.asynccontextmanager
async def private_gateway() -> AsyncIterator[GatewayClient]:
    """Yields a client of a gateway that has no skills, and whose token only this process knows."""
    token, workspaces = secrets.token_urlsafe(), local_workspaces()
    await workspaces.expire()  # On a computer that never runs `serve`, nothing else would.
    routes = RouteTable(defaults.NAMESPACE, _no_files)
    pipeline = Pipeline(
        routes,
        LocalUser(token),
        RunnerClient(),
        lambda _line: None,
        RateLimiter(),
        LocalRunStore(RunLimits()),
        workspaces,
    )
    server = Server(Starlette(routes=HttpFront(pipeline, Catalog(routes)).routes()))
    listener = listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    serving = asyncio.create_task(server.serve([listener]))
    try:
        async with connect(url, token) as gateway:
            yield gateway
    finally:
        server.should_exit = True
        await serving


def with_private_gateway(work: Callable[[GatewayClient], Awaitable[T]]) -> T:
    """Runs `work` with such a client. A Failure ends the command."""

    async def main() -> T:
        async with private_gateway() as gateway:
            return await work(gateway)

    try:
        return asyncio.run(main())
    except Failure as failure:
        fail(failure_message(failure))
