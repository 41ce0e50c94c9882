"""`skillctl run`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.cli import options
from skill_operator.cli.output import FAILED, MISUSED, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.contract.model import Definition
    from skill_operator.gateway.link import Reply
    from skill_operator.local.machine import Machine

SETTINGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}


def run(
    cli: typer.Context,
    path: Annotated[Path | None, typer.Argument(help="The skill's folder.")] = None,
    input: options.Input = None,
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    confirm: options.Confirm = False,
    as_json: options.Json = False,
    show_help: Annotated[
        bool, typer.Option("--help", "-h", help="Show this, and the inputs of the skill.")
    ] = False,
) -> None:
    """Run a skill once: PATH --field value, or PATH SCRIPT -- ARGUMENTS.

    An input named like one of these options goes after `--`.
    """
    if show_help or not path:
        say(cli.get_help())
    if not path:
        raise typer.Exit(0 if show_help else MISUSED)
    import asyncio

    from skill_operator.cli import fields

    machine = options.machine(workdir, env_file)
    definition = _load(path, machine)
    schema = definition.contract.input_schema
    if schema is None:
        fail(f"{definition.contract.name} holds instructions; nothing runs", MISUSED)
    if show_help:
        say(fields.describe(schema))
        return
    value = options.read_input(input) | fields.parse(schema, cli.args)
    if definition.settings.needs_confirmation and not confirm:
        _ask_to_confirm(definition.contract.name)
    is_script = definition.contract.shape == "script" or bool(definition.contract.flags)
    _report(asyncio.run(_call(definition, machine, value, as_json)), as_json, is_script)


def _load(path: Path, machine: "Machine") -> "Definition":
    from skill_operator.contract.folder import discover

    found = discover(path)
    if not found or (len(found) > 1 and found[0].path != path):
        fail(f"{path} holds {len(found)} skills; name the folder of one", MISUSED)
    loaded = machine.load(found[0])
    for diagnostic in loaded.diagnostics:
        note(f"{diagnostic.severity}: {diagnostic}")
    return loaded.definition or fail(f"{path} does not load")


def _ask_to_confirm(name: str) -> None:
    if not sys.stdin.isatty():
        fail(f"{name} runs only once a person has confirmed; pass --confirm", MISUSED)
    typer.confirm(f"{name} needs confirmation. Run it?", abort=True, err=True)


async def _call(
    definition: "Definition", machine: "Machine", value: dict[str, Any], as_json: bool
) -> "Reply":
    from skill_operator.cli.progress import progress_display
    from skill_operator.gateway.errors import Failure
    from skill_operator.gateway.link import Reply
    from skill_operator.local.single import started

    try:
        with progress_display(definition.contract.name, as_json=as_json) as progress:
            async with started(definition, machine) as skill:
                return await skill.call(value, progress)
    except Failure as failure:
        return Reply(0, failure=failure)


def _report(reply: "Reply", as_json: bool, is_script: bool) -> None:
    failure = reply.failure
    repeated = failure and reply.logs in failure.message
    if reply.logs and not (as_json or repeated or is_script):
        note(reply.logs)
    if not failure:
        say_json(reply.output)
        return
    if as_json:
        say_json(failure.to_json())
    else:
        note(f"error: {failure.kind} ({failure.code}): {failure.message}\nhint: {failure.hint}")
    raise typer.Exit(MISUSED if failure.kind == "invalid_input" else FAILED)
