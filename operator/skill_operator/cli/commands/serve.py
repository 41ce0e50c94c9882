"""`skillctl serve` runs a gateway for a folder of skills, with no cluster."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import names
from skill_operator.cli import embedding_options, options
from skill_operator.cli.output import USAGE_ERROR, fail, note, say
from skill_operator.cli.sandbox_consent import require_sandbox
from skill_operator.cli.status_printer import status_printer

if TYPE_CHECKING:
    from skill_operator.api.oidc import Oidc
    from skill_operator.local.values.files import ValuesFiles


def serve(
    folder: Annotated[Path, typer.Argument(exists=True, help="A skill, or a folder of them.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="0 picks a free port.")
    ] = names.HTTP_PORT,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs --token or --oidc.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="SKILLCTL_TOKEN", help="Require this bearer token.")
    ] = None,
    oidc_file: Annotated[
        Path | None,
        typer.Option("--oidc", help="Require a sign-in, by the chart's `oidc` in this file."),
    ] = None,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    connect_to: options.ConnectTo = None,
    models: options.Models = None,
    values: options.Values = None,
    shell: options.Shell = False,
    embeddings_model: embedding_options.Model = None,
    embeddings_url: embedding_options.Url = None,
    metrics_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /metrics there, on 127.0.0.1.")
    ] = None,
    unconfined: options.Unconfined = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show the runners' logs.")] = False,
) -> None:
    """Serve skills with no cluster, and swap each one when its files are saved."""
    import asyncio
    import signal

    import uvloop

    from skill_operator.base.logs import log_as_text
    from skill_operator.base.network import is_loopback
    from skill_operator.calls.audit import audit_to_stdout
    from skill_operator.calls.tracing.export import exporting_spans
    from skill_operator.catalog.catalog import Catalog
    from skill_operator.catalog.search.ranking import SkillSearch
    from skill_operator.gateway.app import Server, application, listen
    from skill_operator.gateway.http.front import HttpFront
    from skill_operator.gateway.origins import OriginCheck
    from skill_operator.local.access import serve_origin_rule
    from skill_operator.local.control_routes import control_routes
    from skill_operator.local.server import serve_folder

    if not is_loopback(host) and not token and not oidc_file:
        fail(f"{host} can be reached from other machines, so it needs --token", USAGE_ERROR)
    mounts = options.read_mounts(workdir, env_file, values, shell, [folder], connect_to, models)
    _note_registry_skills(folder, mounts.values)
    require_sandbox(unconfined)
    embedding_index = embedding_options.load_embedding_index(embeddings_model, embeddings_url)
    try:
        listener = listen(host, port)
    except OSError as error:
        fail(f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.")
    address = f"[{host}]" if ":" in host else host
    url = f"http://{address}:{listener.getsockname()[1]}"
    oidc = _read_oidc(oidc_file, url if is_loopback(host) else "") if oidc_file else None
    if metrics_port:
        from prometheus_client import start_http_server

        try:
            start_http_server(metrics_port, "127.0.0.1")
        except OSError as error:
            fail(f"cannot listen on port {metrics_port}: {error.strerror}")
    log_as_text(verbose=verbose)

    async def main() -> None:
        async with serve_folder(
            folder,
            mounts,
            on_status=status_printer(url),
            audit=audit_to_stdout,
            token=token,
            oidc=oidc,
        ) as local:
            catalog = Catalog(local.pipeline.routes, SkillSearch(embedding_index))
            front = HttpFront(local.pipeline, catalog, local.failed_calls)
            app = application(front, *control_routes(front, local.driver), people=local.people)
            public_url = oidc.public_url if oidc else ""
            rule = serve_origin_rule(any_host=not is_loopback(host), public_url=public_url)
            server = Server(OriginCheck(app, local.pipeline.auditor, rule))

            def stop(number: int) -> None:
                local.runs.refuse_waiting_runs()
                server.handle_exit(number, None)

            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
            count = sum(bool(route.targets) for route in local.pipeline.routes)
            noun = "skill" if count == 1 else "skills"
            say(f"Serving {count} {noun} on {url}/v1/skills")
            say(f"The page is at {url}/ui")
            await server.serve([listener])
            # A further Ctrl-C now interrupts the workflows that are being undone.
            asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)

    with exporting_spans("skill-gateway"):
        uvloop.run(main())


def _read_oidc(path: Path, own_url: str) -> "Oidc":
    from skill_operator.contract.text import TextError
    from skill_operator.local.oidc import read_oidc

    try:
        return read_oidc(path, own_url)
    except TextError as error:
        fail(str(error), USAGE_ERROR)


def _note_registry_skills(folder: Path, values: "ValuesFiles") -> None:
    """Names the skills that the values bring from a registry, and that have no folder to serve."""
    from skill_operator.contract.text import TextError
    from skill_operator.loader.folder import discover

    try:
        absent = [each for each in values.registry_skills(folder) if not discover(each.path)]
    except TextError as error:
        fail(str(error), USAGE_ERROR)
    if absent:
        first = absent[0]
        command = ["skillctl", "pull", str(first.reference), os.path.relpath(first.path.parent)]
        note(
            "note: skills from a registry are not served here: "
            f"{', '.join(each.name for each in absent)}. "
            f"`skillctl pull` brings them, as in: {shlex.join(command)}"
        )
