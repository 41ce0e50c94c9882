"""`skillctl run` runs a skill once, from a folder on this computer or as a Job on a cluster."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.api import defaults
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import FAILED, USAGE_ERROR, fail, note, say, say_json
from skill_operator.cli.sandbox_consent import require_sandbox

if TYPE_CHECKING:
    from skill_operator.base.reply import Reply
    from skill_operator.cli.clients.gateway import GatewayClient
    from skill_operator.local.mounts import Mounts

RUN_CONTEXT_SETTINGS = {
    "allow_extra_args": True,
    "ignore_unknown_options": True,
    "help_option_names": [],
}
"""Unknown options are the skill's inputs. `run` handles --help itself, to list them too."""


@dataclass(frozen=True)
class _CommandLine:
    """The parts of the command line that can be read only once the skill's contract is known."""

    extra_arguments: list[str]
    input: str | None
    confirm: bool
    as_json: bool
    show_help: bool

    def read_input(
        self, name: str, schema: dict[str, Any] | None, needs_confirmation: bool
    ) -> dict[str, Any]:
        """Returns the skill's input, once the user has confirmed if the skill needs that."""
        from skill_operator.cli.commands.run import fields

        if schema is None:
            fail(f"{name} holds instructions; nothing runs", USAGE_ERROR)
        if self.show_help:
            say(fields.describe(schema))
            raise typer.Exit
        value = options.read_input(self.input) | fields.parse(schema, self.extra_arguments)
        if needs_confirmation and not self.confirm:
            if not sys.stdin.isatty():
                fail(f"{name} runs only once a person has confirmed; pass --confirm", USAGE_ERROR)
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
    """
    if show_help or not skill:
        say(cli.get_help())
    if not skill:
        raise typer.Exit(0 if show_help else USAGE_ERROR)
    command_line = _CommandLine(cli.args, input, confirm, as_json, show_help)
    local_options = workdir or env_file or values or shell
    is_path = "/" in skill or local_options or Path(skill).exists()
    if is_path and not (namespace or context):
        mounts = options.read_mounts(workdir, env_file, values, shell)
        _report(_run_locally(Path(skill), mounts, command_line, unconfined), as_json)
        return
    if local_options:
        fail(
            "--workdir, --env-file, --values and --shell are for a skill on this machine",
            USAGE_ERROR,
        )
    from skill_operator.cli.clients.cluster import with_gateway_client

    async def work(gateway: "GatewayClient", namespace: str) -> "Reply":
        return await _run_as_job(gateway, ObjectKey(namespace, skill), command_line)

    reply = with_gateway_client(
        work,
        context=context,
        namespace=namespace,
        operator_namespace=operator_namespace,
        account=account,
    )
    _report(reply, as_json)


def _run_locally(
    path: Path, mounts: "Mounts", command_line: _CommandLine, unconfined: bool
) -> "Reply":
    import asyncio
    from dataclasses import replace

    from skill_operator.base.errors import Failure
    from skill_operator.base.reply import Reply
    from skill_operator.cli.progress import progress_display
    from skill_operator.contract.definition import Shape
    from skill_operator.loader.folder import discover
    from skill_operator.local.standalone_runner import start_standalone

    if not path.exists():
        fail(f"{path} does not exist", USAGE_ERROR)
    found = discover(path)
    if not found or (len(found) > 1 and found[0].path != path):
        fail(f"{path} holds {len(found)} skills; name the folder of one", USAGE_ERROR)
    mounts = replace(mounts, pass_all_variables=True)
    overrides = mounts.values.overrides(found[0])
    if mounts.allow_shell:
        overrides = replace(overrides, settings=overrides.settings | {"shell": True})
    loaded = mounts.load(found[0], overrides)
    for diagnostic in loaded.diagnostics:
        note(f"{diagnostic.severity}: {diagnostic}")
    definition = loaded.definition
    if not definition:
        fail(f"{path} does not load")
    contract = definition.contract
    value = command_line.read_input(
        loaded.name, contract.input_schema, definition.settings.needs_confirmation
    )
    require_sandbox(unconfined)

    async def call() -> Reply:
        with progress_display(loaded.name, as_json=command_line.as_json) as progress:
            async with start_standalone(definition, mounts) as runner:
                return await runner.call(value, progress)

    try:
        reply = asyncio.run(call())
    except Failure as failure:
        return Reply(0, failure=failure)
    # What a script printed is in its result already.
    return replace(reply, logs="") if contract.shape == Shape.SCRIPT or contract.flags else reply


async def _run_as_job(
    gateway: "GatewayClient", skill: ObjectKey, command_line: _CommandLine
) -> "Reply":
    from skill_operator.base.errors import Failure
    from skill_operator.base.reply import Reply
    from skill_operator.cli.progress import progress_display
    from skill_operator.contract import exact_json

    try:
        required = await gateway.requirements(skill)
        value = command_line.read_input(
            skill.name, required.input_schema, required.needs_confirmation
        )
        confirmed = command_line.confirm or required.needs_confirmation
        with progress_display(skill.name, as_json=command_line.as_json) as progress:
            started = await gateway.start_run(skill, exact_json.dumps(value), confirmed=confirmed)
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
