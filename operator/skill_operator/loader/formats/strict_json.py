"""Reads the JSON that an author writes in a contract, and refuses what could not be stored."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from skill_operator.contract.diagnostics import quote
from skill_operator.contract.limits import MAX_DEPTH


def json_values(text: str) -> Iterator[tuple[Any, int]]:
    """Yields each JSON value in a text, with the count of lines above it. Raises ValueError."""
    decoder = json.JSONDecoder(
        object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
    )
    cursor = lines = 0
    while match := re.compile(r"\S").search(text, cursor):
        lines += text.count("\n", cursor, match.start())
        try:
            value, cursor = decoder.raw_decode(text, match.start())
            _check_nested(value, 0)
        except RecursionError:
            raise ValueError(f"it is nested over {MAX_DEPTH} levels deep") from None
        yield value, lines
        lines += text.count("\n", match.start(), cursor)


def one_json_value(text: str) -> Any:
    """Returns the value in a text. Raises ValueError unless there is exactly one."""
    [(value, _)] = json_values(text)
    return value


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {quote(key)} appears twice")
        result[key] = value
    return result


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{quote(text)} is not a JSON number")
    return number


def _check_nested(value: Any, depth: int) -> None:
    """Raises RecursionError if a value is too deep, and ValueError if its text is not Unicode."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, str):
        value.encode()  # Refuses half of a surrogate pair, which nothing downstream can store.
    elif isinstance(value, dict):
        for each in [*value, *value.values()]:
            _check_nested(each, depth + 1)
    elif isinstance(value, list):
        for each in value:
            _check_nested(each, depth + 1)
