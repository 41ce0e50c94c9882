"""Has Node start ahead of its call, and wait at `inside/typescript/gate.cjs`."""

import json
import re
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path

from ... import inside
from ..interpreter import TYPESCRIPT

_FOLDER = Path(inside.__file__).with_name("typescript")
# With --import, Node would load a CommonJS program as it does a module.
_FOR_COMMONJS = ["--require", str(_FOLDER / "gate.cjs")]
_FOR_MODULES = ["--import", (_FOLDER / "gate.mjs").as_uri()]
# Other options and variables may have Node run code or read a file as it starts.
_PLAIN_OPTION = re.compile(
    r"--(no-warnings|no-deprecation|enable-source-maps|max-(old|semi)-space-size=\d+)"
)
_READ_AT_START = re.compile(r"NODE_(?!ENV$|OPTIONS$|NO_WARNINGS$)|LD_|OPENSSL_|SSL_")


def gated(
    command: list[str], shared: dict[str, str], own: Iterable[dict[str, str]]
) -> tuple[str, ...] | None:
    """Returns the command that starts the same program but has it wait, if that changes nothing.

    `shared` has the variables of every call, and `own` those that the skill and its Secrets set.
    """
    if not command[0].endswith("/node"):
        return None
    options = shared.get("NODE_OPTIONS", "").split()
    for variables in own:
        options += variables.get("NODE_OPTIONS", "").split()
        if any(map(_READ_AT_START.match, variables)):
            return None
    return _with_gate(*command) if all(map(_PLAIN_OPTION.fullmatch, options)) else None


@cache
def _with_gate(program: str, *rest: str) -> tuple[str, ...] | None:
    options = list(takewhile(lambda word: not word.startswith("/"), rest))
    is_typescript = options[-len(TYPESCRIPT) :] == TYPESCRIPT
    chosen = options[: -len(TYPESCRIPT)] if is_typescript else options
    is_node = Path(program).resolve().name in ("node", "nodejs")  # Bun's images link it to Bun
    if not is_node or len(options) == len(rest) or not all(map(_PLAIN_OPTION.fullmatch, chosen)):
        return None
    file, *arguments = rest[len(options) :]
    gate = _FOR_MODULES if is_typescript or _is_module(Path(file)) else _FOR_COMMONJS
    return program, *options, *gate, file, *arguments


def _is_module(file: Path) -> bool:
    """Says whether a file is certain to be an ES module. A module can use either gate."""
    if file.suffix != ".js":
        return file.suffix == ".mjs"
    for folder in file.parents:
        try:
            return bool(json.loads((folder / "package.json").read_bytes())["type"] == "module")
        except FileNotFoundError:
            continue
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            break
    return False


def opening(arguments: list[str], variables: dict[str, str]) -> bytes:
    """Returns what goes before a call's input, and lets the program through the gate."""
    call = json.dumps([arguments, variables]).encode()
    return inside.NUMBER.pack(len(call)) + call
