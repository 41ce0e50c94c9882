"""`skillctl run` runs a skill once, from a folder on this computer or as a Job on a cluster."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.clients.choice import GatewayChoice
from skill_operator.cli.commands.run.command_line import CommandLine, ask_to_confirm
from skill_operator.cli.commands.run.shared_names import SharedOptions
from skill_operator.cli.output import FAILED, USAGE_ERROR, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.base.reply import Reply
    from skill_operator.cli.clients.gateway import GatewayClient

RUN_CONTEXT_SETTINGS = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "help_option_names": [],
}
"""Unknown options are the skill's inputs. `run` handles --help itself, to list them too."""


def run(
    cli: typer.Context,
    skill: Annotated[
        str | None, typer.Argument(help="A skill's folder, or the name of one on the cluster.")
    ] = None,
    input: options.Input = None,
    workspace: options.Workspace = None,
    files: options.Files = None,
    confirm: options.Confirm = False,
    as_json: options.Json = False,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    connect_to: options.ConnectTo = None,
    models: options.Models = None,
    learn: Annotated[
        bool,
        typer.Option(
            "--learn", help="Allow every public host, and print the grant that was needed."
        ),
    ] = False,
    values: options.Values = None,
    shell: Annotated[
        bool, typer.Option("--shell", help="Turn commands on for this skill: --command TEXT.")
    ] = False,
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
    --workspace, --file, --values, --shell, --connect-to, --learn and --models give way to it,
    except before SKILL.
    """
    if show_help or not skill:
        say(cli.get_help())
    if not skill:
        raise typer.Exit(0 if show_help else USAGE_ERROR)
    shared = SharedOptions(
        tuple(files or ()),
        workspace,
        tuple(values or ()),
        shell,
        tuple(connect_to or ()),
        learn,
        models,
    )
    command_line = CommandLine(cli.args, shared, input, confirm, as_json, show_help)
    is_alias = skill.rfind("/") == 0
    is_path = ("/" in skill and not is_alias) or workdir or env_file or Path(skill).exists()
    is_local = bool(is_path) and not (namespace or context)
    choice = GatewayChoice(None, is_local, namespace, account, context, operator_namespace)
    if is_local:
        from skill_operator.cli.commands.run.local import run_locally

        reply = run_locally(Path(skill), command_line, workdir, env_file, unconfined)
    else:
        if workdir or env_file:
            fail("--workdir and --env-file are for a skill on this machine", USAGE_ERROR)
        reply = choice.run(
            lambda gateway, own: _run_as_job(
                gateway, ObjectKey(own, skill.lstrip("/")), command_line
            )
        )
    _report(reply, as_json)
    if reply.workspace:
        from skill_operator.cli.call_files import tell_how_to_fetch

        tell_how_to_fetch(choice, reply.workspace, reply.text)


async def _run_as_job(
    gateway: "GatewayClient", skill: ObjectKey, command_line: CommandLine
) -> "Reply":
    from skill_operator.base.errors import ErrorKind, Failure
    from skill_operator.base.reply import Reply
    from skill_operator.cli.call_files import WorkspaceOptions
    from skill_operator.cli.progress import progress_display
    from skill_operator.contract import exact_json

    try:
        schema = await gateway.input_schema(skill)
        command_line = command_line.divided(schema)
        shared = command_line.shared
        if shared.values or shared.shell or shared.connect_to or shared.learn or shared.models:
            fail(
                "--values, --shell, --connect-to, --learn and --models are for a skill on "
                "this machine",
                USAGE_ERROR,
            )
        body = exact_json.dumps(command_line.read_input(skill.name, schema))
        id = await WorkspaceOptions.from_options(shared.workspace, shared.files).send(gateway)
        start = partial(gateway.start_run, skill, body, workspace=id)
        try:
            started = await start(confirmed=command_line.confirm)
        except Failure as failure:
            if failure.kind != ErrorKind.CONFIRMATION_REQUIRED:
                raise
            ask_to_confirm(skill.name, failure.findings)
            started = await start(confirmed=True)
        with progress_display(skill.name, as_json=command_line.as_json) as progress:
            note(f"Started the run {started.id}")
            return await gateway.follow_run(started, progress)
    except Failure as failure:
        return Reply(0, failure=failure)


def _report(reply: "Reply", as_json: bool) -> None:
    from skill_operator.base.errors import ErrorKind
    from skill_operator.contract import exact_json

    failure = reply.failure
    logs_are_in_error = failure is not None and reply.logs in failure.message
    if reply.logs and not as_json and not logs_are_in_error:
        note(reply.logs)
    if not failure:
        say_json(exact_json.Text(reply.text))
        return
    if as_json:
        say_json(failure.to_json())
    else:
        note(f"error: {failure.kind} ({failure.code}): {failure.message}\nhint: {failure.hint}")
    raise typer.Exit(USAGE_ERROR if failure.kind == ErrorKind.INVALID_INPUT else FAILED)
