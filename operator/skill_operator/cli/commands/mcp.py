"""`skillctl mcp` offers skills to an MCP client over stdio."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.clients.choice import GatewayChoice
from skill_operator.cli.output import USAGE_ERROR, fail
from skill_operator.cli.sandbox_consent import require_sandbox

if TYPE_CHECKING:
    from asyncio import Task

    from skill_operator.cli.clients.gateway import GatewayClient
    from skill_operator.cli.clients.mcp_bridge import McpBridge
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
    share: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            help="Let the model read this folder's files into workspaces, and add files to it.",
        ),
    ] = None,
    whole_output: Annotated[
        bool, typer.Option("--whole-output", help="Cut no output, for a client that is no model.")
    ] = False,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    connect_to: options.ConnectTo = None,
    models: options.Models = None,
    values: options.Values = None,
    shell: options.Shell = False,
    unconfined: options.Unconfined = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Offer a folder's skills, or a cluster's, to an MCP client over stdio."""
    if folder and share and (_holds(share, folder) or _holds(folder, share)):
        fail(
            "--share must name a folder that neither holds the skills nor lies among them, or a "
            "model could add skills and grants",
            USAGE_ERROR,
        )

    def bridge_to(gateway: "GatewayClient") -> "McpBridge":
        from skill_operator.cli.clients.mcp_bridge import McpBridge
        from skill_operator.cli.clients.shared_folder import SharedFolder

        shared = SharedFolder(share) if share else None
        return McpBridge(gateway, shared, whole_output=whole_output)

    async def offer_cluster(gateway: "GatewayClient", _namespace: str) -> None:
        _finish(await _run_bridge(bridge_to(gateway), starting=False))

    if folder:
        import uvloop

        require_sandbox(unconfined)
        mounts = options.read_mounts(workdir, env_file, values, shell, [folder], connect_to, models)
        uvloop.run(_offer_folder(folder, mounts, max_tools, bridge_to))
    elif workdir or env_file or connect_to or models or values or shell or max_tools is not None:
        fail(
            "--workdir, --env-file, --connect-to, --models, --values, --shell and --max-tools "
            "need a folder",
            USAGE_ERROR,
        )
    else:
        from skill_operator.kube.access.exec_plugin import reserve_stdin

        reserve_stdin()
        GatewayChoice(None, False, namespace, account, context, operator_namespace).run(
            offer_cluster
        )


def _holds(outer: Path, inner: Path) -> bool:
    return any(outer.samefile(each) for each in (inner, *inner.resolve().parents))


async def _offer_folder(
    folder: Path,
    mounts: "Mounts",
    max_tools: int | None,
    bridge_to: Callable[["GatewayClient"], "McpBridge"],
) -> None:
    from skill_operator.cli.clients.embedded_gateway import embedded_gateway

    async with embedded_gateway(folder, mounts, max_tools) as gateway:
        bridge = await _run_bridge(bridge_to(gateway), starting=True)
    _finish(bridge)


async def _run_bridge(bridge: "McpBridge", *, starting: bool) -> "Task[None]":
    """Runs the bridge until it ends or a signal comes, and returns its task."""
    import asyncio
    import signal

    task = asyncio.create_task(bridge.serve(starting=starting))
    stop = asyncio.Event()
    task.add_done_callback(lambda _: stop.set())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await stop.wait()
    return task


def _finish(bridge: "Task[None]") -> None:
    """Exits at once after a signal, and otherwise reports the bridge's error if it had one."""
    from skill_operator.gateway.mcp.protocol import RpcError

    if not bridge.done():
        os._exit(0)  # The thread that reads stdin cannot be interrupted.
    try:
        bridge.result()
    except RpcError as error:
        fail(error.message)
