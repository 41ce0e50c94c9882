"""Turns typed inputs into a command line on which no value can be taken for a flag."""

import re
from decimal import Decimal
from typing import Any

COUNT_LIMIT = 100
EXPONENT_LIMIT = 5000
_USAGE_ERROR = re.compile(r"^[^\n:]+: error: ", re.MULTILINE)
_TRACEBACK = "Traceback (most recent call last):\n"


def arguments(flags: list[dict[str, Any]], fields: dict[str, Any]) -> list[str]:
    """Returns the command line for these inputs, or raises ValueError if none can carry them."""
    words: list[str] = []
    positionals: list[str] = []
    skipped = None
    for flag in flags:
        name, value = flag["input"], fields.get(flag["input"])
        if flag["style"] != "positional":
            if value is not None:
                words += _words(flag, value)
        elif value is None or value == []:
            skipped = name
        elif skipped and not flag["required"]:
            raise ValueError(f"{name} would be read as {skipped}, so send {skipped} too")
        else:
            positionals += _texts(name, value)
    return [*words, "--", *positionals] if positionals else words


def _words(flag: dict[str, Any], value: Any) -> list[str]:
    name, style, word = flag["input"], flag["style"], flag["flag"]
    if style == "switch":
        chosen = word if value else flag["negation"]
        return [chosen] if chosen else []
    if style == "count":
        if not 0 <= value <= COUNT_LIMIT:
            raise ValueError(f"{name} must be from 0 to {COUNT_LIMIT}")
        return [word for _ in range(value)]
    texts = _texts(name, value)
    if style == "subcommand":
        return texts
    if style == "spread" and len(texts) != 1:
        if any(isinstance(each, str) and each.startswith("-") for each in value):
            raise ValueError(f"a value of {name} begins with '-', so it would be read as a flag")
        return [word, *texts]
    return [f"{word}={text}" for text in texts]


def _texts(name: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if "--" in values:
        raise ValueError(f"{name} cannot be '--', which argparse drops")
    if any(isinstance(v, Decimal) and abs(v.adjusted()) > EXPONENT_LIMIT for v in values):
        raise ValueError(f"{name} has too many digits to be written out on a command line")
    # argparse takes -0.00001 for a number, but -1e-05 for a flag.
    return [f"{Decimal(str(v)):f}" if isinstance(v, float | Decimal) else str(v) for v in values]


def refusal(stderr: str) -> str | None:
    """Returns what argparse objected to, if argparse ended the script."""
    _, usage, rest = stderr.partition("usage: ")
    found = _USAGE_ERROR.search(rest) if usage else None
    return rest[found.end() :].strip() if found else None


def has_traceback(stderr: str) -> bool:
    return _TRACEBACK in stderr
