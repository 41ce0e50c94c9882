"""How commands speak: results on stdout, all else on stderr, and users' text only as text."""

import contextlib
import re
import sys
from typing import NoReturn

import typer

FAILED, MISUSED = 1, 2
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """Escapes what a terminal would obey."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(text: str) -> None:
    print(plain(text), flush=True)


def note(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    """Takes a value, or `exact_json.Text`."""
    from skill_operator.contract import exact_json

    text = exact_json.dumps(value)
    with contextlib.suppress(ValueError):  # 1e400 is printed as it came, without indentation
        text = exact_json.dumps(exact_json.loads(text), indent=2)
    say(text.decode())


def fail(message: str, code: int = FAILED) -> NoReturn:
    note(f"error: {message}")
    raise typer.Exit(code)
