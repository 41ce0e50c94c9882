"""`skillctl mcp` offers skills to an MCP client over stdio."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import USAGE_ERROR, fail
from skill_operator.cli.sandbox_consent import require_sandbox

if TYPE_CHECKING:
    from asyncio import Task

    from skill_operator.cli.clients.gateway import GatewayClient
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
        uvloop.run(_offer_folder(folder, options.read_mounts(workdir, env_file), max_tools))
    elif workdir or env_file or max_tools is not None:
        fail("--workdir, --env-file and --max-tools need a folder", USAGE_ERROR)
    else:
        from skill_operator.cli.clients.cluster import with_gateway_client

        with_gateway_client(
            _offer_cluster,
            context=context,
            namespace=namespace,
            operator_namespace=operator_namespace,
            account=account,
        )


async def _offer_folder(folder: Path, mounts: "Mounts", max_tools: int | None) -> None:
    from skill_operator.cli.clients.embedded_gateway import embedded_gateway

    async with embedded_gateway(folder, mounts, max_tools) as gateway:
        bridge = await _run_bridge(gateway, starting=True)
    _finish(bridge)


async def _offer_cluster(gateway: "GatewayClient", _namespace: str) -> None:
    _finish(await _run_bridge(gateway, starting=False))


async def _run_bridge(gateway: "GatewayClient", *, starting: bool) -> "Task[None]":
    """Runs the bridge until it ends or a signal comes, and returns its task."""
    import asyncio
    import signal

    from skill_operator.cli.clients.mcp_bridge import McpBridge

    bridge = asyncio.create_task(McpBridge(gateway).serve(starting=starting))
    stop = asyncio.Event()
    bridge.add_done_callback(lambda _: stop.set())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
    return bridge


def _finish(bridge: "Task[None]") -> None:
    """Exits at once after a signal, and otherwise reports the bridge's error if it had one."""
    from mcp import MCPError

    if not bridge.done():
        os._exit(0)  # The thread that reads stdin cannot be interrupted.
    try:
        bridge.result()
    except MCPError as error:
        fail(error.message)
