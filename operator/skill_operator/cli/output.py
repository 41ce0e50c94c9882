"""Prints for the commands: results go to stdout, and everything else goes to stderr."""

import contextlib
import re
import sys
from typing import NoReturn

import typer

FAILED = 1
USAGE_ERROR = 2
"""The exit code for a wrong command line or input."""

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Escapes control characters, so that a skill's text cannot command the terminal."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(name: object) -> str:
    """Escapes line breaks and tabs too, so that a file's name cannot pass for a line of output."""
    return plain(str(name)).replace("\n", "\\n").replace("\t", "\\t")


def table(rows: list[list[str]]) -> str:
    """Lines up rows in columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        cells = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def say(text: str) -> None:
    """Prints a result, on stdout."""
    print(plain(text), flush=True)


def note(text: str) -> None:
    """Prints a warning or a remark, on stderr."""
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    """Prints a value, or the JSON in an `exact_json.Text`, with indentation."""
    from skill_operator.contract import exact_json

    text = exact_json.dumps(value)
    with contextlib.suppress(ValueError):  # 1e400 is printed as it came, without indentation.
        text = exact_json.dumps(exact_json.loads(text), indent=2)
    say(text.decode())


def fail(message: str, code: int = FAILED) -> NoReturn:
    """Prints an error, and ends the command with the exit code."""
    note(f"error: {message}")
    raise typer.Exit(code)
