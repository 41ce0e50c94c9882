"""`skillctl run`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.api import defaults
from skill_operator.base.errors import ErrorKind
from skill_operator.cli import options
from skill_operator.cli.output import FAILED, MISUSED, fail, note, say, say_json
from skill_operator.cli.sandbox_consent import require_sandbox

if TYPE_CHECKING:
    from skill_operator.base.reply import Reply
    from skill_operator.cli.clients.cluster import TokenSource
    from skill_operator.local.mounts import Mounts

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


@dataclass(frozen=True)
class _Request:
    words: list[str]
    input: str | None
    confirm: bool
    as_json: bool
    show_help: bool

    def read(self, name: str, schema: dict[str, Any] | None, confirm: bool) -> dict[str, Any]:
        """The input, once the skill's contract is known."""
        from skill_operator.cli.commands.run import fields

        if schema is None:
            fail(f"{name} holds instructions; nothing runs", MISUSED)
        if self.show_help:
            say(fields.describe(schema))
            raise typer.Exit
        value = options.read_input(self.input) | fields.parse(schema, self.words)
        if confirm and not self.confirm:
            if not sys.stdin.isatty():
                fail(f"{name} runs only once a person has confirmed; pass --confirm", MISUSED)
            typer.confirm(f"{name} needs confirmation. Run it?", abort=True, err=True)
        return value


def run(
    cli: typer.Context,
    skill: Annotated[
        str | None, typer.Argument(help="A skill's folder, or the name of one on the cluster.")
    ] = None,
    input: options.Input = None,
    confirm: options.Confirm = False,
    as_json: options.Json = False,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    unconfined: options.Unconfined = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
    show_help: Annotated[
        bool, typer.Option("--help", "-h", help="Show this, and the inputs of the skill.")
    ] = False,
) -> None:
    """Run a skill once, here or as a Job: SKILL --field value, or SKILL SCRIPT -- ARGUMENTS.

    An input named like one of these options goes after `--`.
    """
    if show_help or not skill:
        say(cli.get_help())
    if not skill:
        raise typer.Exit(0 if show_help else MISUSED)
    request = _Request(cli.args, input, confirm, as_json, show_help)
    is_path = "/" in skill or workdir or env_file or Path(skill).exists()
    if is_path and not (namespace or context):
        mounts = options.read_mounts(workdir, env_file)
        _report(_run_here(Path(skill), mounts, request, unconfined), as_json)
        return
    if workdir or env_file:
        fail("--workdir and --env-file are for a skill on this machine", MISUSED)
    from skill_operator.cli.clients.cluster import TokenSource, on_cluster

    reply = on_cluster(
        context,
        lambda client: _run_there(
            skill, TokenSource(client, operator_namespace, account, namespace), request
        ),
    )
    _report(reply, as_json)


def _run_here(path: Path, mounts: "Mounts", request: _Request, unconfined: bool) -> "Reply":
    import asyncio
    from dataclasses import replace

    from skill_operator.base.errors import Failure
    from skill_operator.base.reply import Reply
    from skill_operator.cli.progress import progress_display
    from skill_operator.loader.folder import discover
    from skill_operator.local.standalone_runner import start_standalone

    found = discover(path) if path.exists() else fail(f"{path} does not exist", MISUSED)
    if not found or (len(found) > 1 and found[0].path != path):
        fail(f"{path} holds {len(found)} skills; name the folder of one", MISUSED)
    mounts = replace(mounts, lends_all=True)
    loaded = mounts.load(found[0])
    for diagnostic in loaded.diagnostics:
        note(f"{diagnostic.severity}: {diagnostic}")
    definition = loaded.definition or fail(f"{path} does not load")
    contract = definition.contract
    value = request.read(loaded.name, contract.input_schema, definition.settings.needs_confirmation)
    require_sandbox(unconfined)

    async def call() -> Reply:
        with progress_display(loaded.name, as_json=request.as_json) as progress:
            async with start_standalone(definition, mounts) as runner:
                return await runner.call(value, progress)

    try:
        reply = asyncio.run(call())
    except Failure as failure:
        return Reply(0, failure=failure)
    # What a script printed is in its result already.
    return replace(reply, logs="") if contract.scripts or contract.flags else reply


async def _run_there(name: str, tokens: "TokenSource", request: _Request) -> "Reply":
    from skill_operator.base.errors import Failure
    from skill_operator.base.reply import Reply
    from skill_operator.cli.clients.cluster import gateway_session, skill_path
    from skill_operator.cli.commands.run.remote import answer, run_as_job
    from skill_operator.cli.progress import progress_display

    path = skill_path(tokens, name)
    try:
        async with gateway_session(tokens) as gateway:
            about = await answer(await gateway.get(path))
            value = request.read(name, about["input_schema"], about["confirm"])
            confirmed = request.confirm or about["confirm"]
            with progress_display(name, as_json=request.as_json) as progress:
                return await run_as_job(gateway, path, value, confirmed, progress)
    except Failure as failure:
        return Reply(0, failure=failure)


def _report(reply: "Reply", as_json: bool) -> None:
    from skill_operator.contract import exact_json

    failure = reply.failure
    if reply.logs and not as_json and not (failure and reply.logs in failure.message):
        note(reply.logs)
    if not failure:
        say_json(exact_json.Text(reply.text))
        return
    if as_json:
        say_json(failure.to_json())
    else:
        note(f"error: {failure.kind} ({failure.code}): {failure.message}\nhint: {failure.hint}")
    raise typer.Exit(MISUSED if failure.kind == ErrorKind.INVALID_INPUT else FAILED)
