"""Has Node start ahead of its call, and wait at `inside/typescript/gate.cjs`."""

import json
import re
from itertools import takewhile
from pathlib import Path

from ... import inside
from ..interpreter import TYPESCRIPT

_GATE = Path(inside.__file__).with_name("typescript") / "gate.cjs"
# Other options and variables may have Node run code or read a file as it starts.
_PLAIN_OPTION = re.compile(
    r"--(no-warnings|no-deprecation|enable-source-maps|max-(old|semi)-space-size=\d+)"
)
_READ_AT_START = re.compile(r"NODE_(?!ENV$|OPTIONS$|NO_WARNINGS$)|LD_|OPENSSL_|SSL_")


def gated(command: list[str], variables: dict[str, str], own: set[str]) -> list[str] | None:
    """Returns the command that starts the same program but has it wait, if that changes nothing.

    `own` names those of the `variables` that the skill sets.
    """
    program, *rest = command
    if not program.endswith("/node") or Path(program).resolve().name not in ("node", "nodejs"):
        return None
    options = list(takewhile(lambda word: not word.startswith("/"), rest))
    is_typescript = options[-len(TYPESCRIPT) :] == TYPESCRIPT
    chosen = options[: -len(TYPESCRIPT)] if is_typescript else options
    is_plain = all(map(_PLAIN_OPTION.fullmatch, chosen + variables.get("NODE_OPTIONS", "").split()))
    if options == rest or not is_plain or any(map(_READ_AT_START.match, own)):
        return None
    # With --import, Node would load a CommonJS program as it does a module.
    gate = ["--import", _GATE.as_uri()] if is_typescript else ["--require", str(_GATE)]
    return [program, *options, *gate, *rest[len(options) :]]


def opening(arguments: list[str], variables: dict[str, str]) -> bytes:
    """Returns what goes before a call's input, and lets the program through the gate."""
    call = json.dumps([arguments, variables]).encode()
    return inside.NUMBER.pack(len(call)) + call
