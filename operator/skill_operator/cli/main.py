"""The list of commands."""

import atexit
import gc
from collections.abc import Callable

import typer

from skill_operator.cli import (
    call,
    diff,
    doctor,
    init,
    lint,
    logs,
    render,
    rollouts,
    run,
    serve,
    status,
    switch,
    test,
)

# Collecting every module's objects on the way out is a large share of a short command.
atexit.register(gc.freeze)

app = typer.Typer(
    name="skillctl",
    help="Write, serve and call skills.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "On this machine": [
        init.init,
        lint.lint,
        test.test,
        run.run,
        diff.diff,
        serve.serve,
        render.render,
    ],
    "On a cluster": [call.call, call.token, logs.logs, doctor.doctor],
    "On a cluster, or with --server": [
        status.status,
        status.history,
        rollouts.promote,
        rollouts.abort,
        rollouts.rollback,
        rollouts.retry,
        switch.disable,
        switch.enable,
    ],
}
for panel, commands in _PANELS.items():
    for command in commands:
        settings = run.SETTINGS if command is run.run else None
        app.command(rich_help_panel=panel, context_settings=settings)(command)
