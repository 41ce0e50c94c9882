"""Shortens a JSON value to a size. Each part keeps its type, so that a schema may still hold."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from skill_operator.contract import exact_json

_MAX_DEPTH = 8
"""A part that is too large is emptied below this level, since each level is measured anew."""
_LEAST_SHARE = 200
"""An object whose fields would each get fewer bytes is a table, and keeps its first fields."""
_MARK = "\n[... {} characters cut ...]\n"


def shorten(value: Any, size: int, depth: int = 0) -> Any:
    """Returns the value, or a part of it, whose compact JSON has at most `size` bytes.

    A string keeps its start and its end, a list its first items, and an object its small fields
    whole. A number cannot be cut, so it becomes null if it does not fit.
    """
    if _least_size(value, size) <= size:
        return value
    if isinstance(value, str):
        return _ends(value, size)
    if not isinstance(value, list | dict):
        return None
    if depth == _MAX_DEPTH:
        return type(value)()
    if isinstance(value, list):
        count = _count_within((_least_size(item, size) + 1 for item in value), size - 2)
        return value[:count] or [shorten(value[0], size - 2, depth + 1)]
    return _fields(value, size - 2, depth + 1)


def size_of(value: object) -> int:
    return len(exact_json.dumps(value))


def _least_size(value: object, limit: int) -> int:
    """Returns the size or, much sooner, a count of parts and characters that is over the limit."""
    parts, count = [value], 0
    for part in parts:
        if isinstance(part, str | list | dict):
            count += len(part)
            if count > limit:
                return count
            if not isinstance(part, str):
                parts += part.values() if isinstance(part, dict) else part
    return size_of(value)


def _ends(text: str, size: int) -> str:
    kept = min(len(text), size) // 2
    while kept:
        cut = text[:kept] + _MARK.format(len(text) - 2 * kept) + text[-kept:]
        if (needed := size_of(cut)) <= size:
            return cut
        kept = kept * size // needed
    return ""


def _fields(value: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
    if len(value) * _LEAST_SHARE <= room:
        left = room - sum(size_of(name) + 2 for name in value)
        if len(value) * _LEAST_SHARE // 2 <= left:
            return _shared(value, left, depth)
    count = _count_within((_least_size(dict([field]), room) for field in value.items()), room)
    return dict(islice(value.items(), count))


def _shared(value: dict[str, Any], room: int, depth: int) -> dict[str, Any]:
    """Gives each field an equal share of the room, and what a small one leaves to the larger."""
    shortened = dict(value)
    for done, name in enumerate(sorted(value, key=lambda name: _least_size(value[name], room))):
        shortened[name] = shorten(value[name], room // (len(value) - done), depth)
        room -= size_of(shortened[name])
    return shortened


def _count_within(sizes: Iterable[int], room: int) -> int:
    """Returns how many of the first sizes fit in the room together."""
    count = 0
    for size in sizes:
        room -= size
        if room < 0:
            break
        count += 1
    return count
