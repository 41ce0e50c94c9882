"""`skillctl ui`: the page for a cluster, with nothing but a kubeconfig."""

import contextlib
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import fail, note, say

if TYPE_CHECKING:
    import aiohttp

    from skill_operator.kube.client import KubeClient


def ui(
    browser: Annotated[bool, typer.Option(help="Open the page, besides printing its link.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Default: any free one.")] = 0,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Open the cluster's skills in a browser."""
    from skill_operator.cli.clients.cluster import TokenSource, gateway_session, on_cluster

    async def work(client: "KubeClient") -> None:
        tokens = TokenSource(client, operator_namespace, account, namespace)
        await tokens.get()  # so that a refusal shows here, and not in the browser
        async with gateway_session(tokens) as gateway:
            await show_page(gateway, port, browser=browser)

    on_cluster(context, work)


async def show_page(gateway: "aiohttp.ClientSession", port: int, *, browser: bool) -> None:
    """Serves until a signal comes."""
    import asyncio
    import secrets
    import tempfile
    import webbrowser

    from skill_operator.cli.clients.ui_relay import relay
    from skill_operator.gateway.app import Server, listen

    try:
        socket = listen("127.0.0.1", port)
    except OSError as error:
        fail(f"cannot listen on port {port}: {error.strerror}. Choose another with --port")
    key = secrets.token_urlsafe(32)
    server = Server(relay(gateway, key), timeout_graceful_shutdown=1)
    for stop in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(stop, server.handle_exit, stop, None)

    # A browser sends no fragment, so the key is in no request line.
    link = f"http://127.0.0.1:{socket.getsockname()[1]}/ui/#token={key}"
    say(link)
    note("Anyone on this machine who has the link can call skills as you. Ctrl-C ends it.")
    with contextlib.closing(socket), tempfile.TemporaryDirectory() as private:
        if browser:
            # Every local user can read a browser's command line, so it names a private file.
            door = Path(private, "skills.html")
            door.write_text(f'<meta http-equiv="refresh" content="0; url={link}">', "utf-8")
            threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
        await server.serve([socket])
