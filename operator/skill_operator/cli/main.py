"""The list of commands."""

import atexit
import gc
import sys

import typer

from skill_operator.cli.commands import (
    call,
    diff,
    disable,
    eval,
    init,
    logs,
    mcp,
    render,
    rollouts,
    serve,
    status,
    test,
    ui,
)
from skill_operator.cli.commands.doctor import command as doctor
from skill_operator.cli.commands.lint import command as lint
from skill_operator.cli.commands.run import command as run
from skill_operator.cli.options import CommandFunction

# Collecting every module's objects on the way out is a large share of a short command.
atexit.register(gc.freeze)

app = typer.Typer(
    name="skillctl",
    help="Write, serve and call skills.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _print_utf8() -> None:
    # JSON and YAML are UTF-8, whatever the locale says.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def _add(panel: str, *commands: CommandFunction) -> None:
    for command in commands:
        settings = run.SETTINGS if command is run.run else None
        app.command(rich_help_panel=panel, context_settings=settings)(command)


_add("Write", init.init, lint.lint, test.test, run.run, diff.diff, eval.eval)
_add("Serve and deploy", serve.serve, mcp.mcp, render.render)
_add("On a cluster", call.call, call.token, ui.ui, logs.logs, doctor.doctor)
_STEER = "On a cluster, or with --server"
_add(_STEER, status.status, status.history, disable.disable, disable.enable)
_add(_STEER, rollouts.promote, rollouts.abort, rollouts.rollback, rollouts.retry, rollouts.forget)
