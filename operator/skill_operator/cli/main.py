"""The list of commands."""

from collections.abc import Callable

import typer

from skill_operator.cli import call, diff, lint, render, run, serve, test

app = typer.Typer(
    name="skillctl",
    help="Write, serve and call skills.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_PANELS: dict[str, list[Callable[..., None]]] = {
    "On this machine": [lint.lint, test.test, run.run, diff.diff, serve.serve, render.render],
    "On a cluster": [call.call, call.token],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
