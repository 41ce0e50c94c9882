"""Holds the parts of `run`'s command line that can be read only once the contract is known."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import typer

from skill_operator.cli import options
from skill_operator.cli.commands.run.shared_names import SharedOptions, has_marks
from skill_operator.cli.output import USAGE_ERROR, fail, note, say


@dataclass(frozen=True)
class CommandLine:
    extra_arguments: list[str]
    shared: SharedOptions
    input: str | None
    confirm: bool
    as_json: bool
    show_help: bool

    @property
    def is_undecided(self) -> bool:
        return has_marks(self.extra_arguments)

    def divided(self, schema: dict[str, Any] | None) -> "CommandLine":
        """Leaves in `extra_arguments` only what is meant for a skill with these inputs."""
        shared, words = self.shared.take_from(self.extra_arguments, schema)
        return replace(self, shared=shared, extra_arguments=words)

    def read_input(self, name: str, schema: dict[str, Any] | None) -> dict[str, Any]:
        from skill_operator.cli.commands.run import fields

        if schema is None:
            fail(
                f"{name} holds instructions, so only commands can run in it. "
                "For a folder, pass --shell --command TEXT",
                USAGE_ERROR,
            )
        if self.show_help:
            say(fields.describe(schema))
            raise typer.Exit
        return options.read_input(self.input) | fields.parse(schema, self.extra_arguments)


def ask_to_confirm(name: str, findings: object) -> None:
    """Shows what the skill's pre-check found, and ends the command unless the user says yes."""
    from skill_operator.contract import exact_json

    if findings is not None:
        text = (
            findings if isinstance(findings, str) else exact_json.dumps(findings, indent=2).decode()
        )
        note(f"Its pre-check found:\n{text}")
    if not sys.stdin.isatty():
        fail(f"{name} runs only once a person has confirmed; pass --confirm", USAGE_ERROR)
    typer.confirm(f"{name} needs confirmation. Run it?", abort=True, err=True)
