"""Gets the user's consent before skills run on a computer that cannot confine them."""

import sys
from pathlib import Path

import typer

from skill_operator.cli.output import USAGE_ERROR, fail, note


def require_sandbox(unconfined: bool) -> None:
    """Warns of each gap in the sandbox. Without a sandbox, it exits unless the user agrees."""
    from skill_operator.runner.sandbox import support

    for gap in support.unenforced():
        note(f"warning: {gap}")
    consent = Path(typer.get_app_dir("skillctl"), "allow-unconfined")
    if unconfined or support.isolates_calls() or consent.exists():
        return
    # Under an MCP client or in a pipe, stdin holds data and nobody would see a question.
    in_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    question = "Skills would run with all your rights. Allow that from now on?"
    if not (in_terminal and typer.confirm(question, err=True)):
        fail(
            "this machine cannot confine skills; pass --unconfined to run them anyway", USAGE_ERROR
        )
    try:
        consent.parent.mkdir(parents=True, exist_ok=True)
        consent.write_text("skillctl runs skills with no sandbox while this file exists.\n")
    except OSError as error:
        note(f"warning: cannot remember the answer in {consent}: {error.strerror}")
    else:
        note(f"To be asked again, delete {consent}")
