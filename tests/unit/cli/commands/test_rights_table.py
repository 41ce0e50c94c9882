"""The docs' table of rights has each command once, and knows which take a context."""

import re

import typer

from skill_operator.cli.main import app
from tests.harness.commands import ROOT


def takes_a_context(command):
    subcommands = getattr(command, "commands", {}).values()
    return any("--context" in each.opts for each in command.params) or any(
        map(takes_a_context, subcommands)
    )


def test_every_command_has_one_row_with_rights_if_it_can_use_a_cluster():
    section = (
        (ROOT / "docs/callers/access.md").read_text("utf-8").split("## What each command needs")[1]
    )
    rows = re.findall(r"(?m)^\| (`.*?) \|.*?\| (.*?) \|", section.split("\n## ")[0])
    listed = [
        (name, not rights.startswith("None"))
        for names, rights in rows
        for name in re.findall(r"`(\w+)`", names)
    ]
    commands = typer.main.get_command(app).commands
    assert sorted(listed) == sorted((name, takes_a_context(it)) for name, it in commands.items())
