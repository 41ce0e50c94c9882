"""Tells a skill's result, its progress events and its logs apart, in time linear in the text."""

import json
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from .. import json_text
from ..errors import CallError, CallErrorKind
from ..json_text import DEPTH_LIMIT, DIGIT_LIMIT, Text

_OPENING = re.compile(rb'^[ \t]*(?=\{\s*["}]|\[\s*(?:[-\d"{\[\]]|true|false|null|NaN|Inf))', re.M)
# Nothing more on the line, and no sign on the next that it was only a part of a larger value.
_ENDING = re.compile(rb"(?=[ \t\r]*+$)(?!\s*+[\]},])", re.M)
_SCALAR = re.compile(b"^" + json_text.SCALAR + _ENDING.pattern, re.M)
_EVENT = re.compile(rb"^\[event\] +(\S+)(.*)$", re.M)
_EVENT_LINE = re.compile(rb"^\[event\] .*\n?", re.M)


class ResultSpan(NamedTuple):
    """Where the result lies in stdout, and whether any JSON parser could read it."""

    start: int
    end: int
    portable: bool = True


def result(text: Text) -> ResultSpan | None:
    """Finds the last object or array with lines to itself, or if there is none, the last scalar.

    So a count printed after the result is a log. A broken result yields nothing, rather than one of
    its own parts or an earlier log line in JSON.
    """
    found, broken, position = None, False, 0
    while opening := _OPENING.search(text, position):
        start = opening.end()
        end, whole, portable = json_text.scan(text, start)
        if whole:
            inside_broken = broken and opening.group()
            if _ENDING.match(text, end) and not inside_broken:
                found, broken = ResultSpan(start, end, portable), False
            position = _line_end(text, end)
        else:
            if text.startswith(b"{", start) or text.find(b"\n", start, end) >= 0:
                found, broken = None, True
            position = max(text.rfind(b"\n", start, end), _line_end(text, start))
    if found or broken:
        return found
    last = deque(_SCALAR.finditer(text), maxlen=1)
    return ResultSpan(*last[0].span()) if last else None


def likely_result(text: Text) -> memoryview | None:
    """Returns the last line without reading it, if nothing before it could be a result.

    If a parser then finds that to be strict JSON within the limits of `json_text`, it is what
    `result` and `output` would give. That spares a gateway's reply a second reading.
    """
    end = len(text) - text.endswith(b"\n")
    start = text.rfind(b"\n", 0, end) + 1
    opening = _OPENING.search(text)
    if not opening or opening.end() != start or text[end - 1] not in b"]}":
        return None
    if text.find(b"\r", start) >= 0 or (start and _SCALAR.search(text, 0, start)):
        return None
    return memoryview(text)[start:end]


def _line_end(text: Text, position: int) -> int:
    end = text.find(b"\n", position)
    return len(text) if end < 0 else end


def output(text: Text, found: ResultSpan) -> Iterator[bytes]:
    """Returns the pieces of the result as the skill wrote it, but on one line."""
    value = memoryview(text)[found.start : found.end]
    if not found.portable:
        raise CallError(
            CallErrorKind.INVALID_OUTPUT,
            f"The result holds NaN, Infinity or an integer of over {DIGIT_LIMIT} digits, or is "
            f"nested over {DEPTH_LIMIT} levels deep, so callers could not read it as JSON.",
        )
    if not json_text.is_utf8(value):
        message = "The result is not UTF-8. Print text as UTF-8, and other bytes as base64."
        raise CallError(CallErrorKind.INVALID_OUTPUT, message)
    return json_text.on_one_line(value)


def logs(text: Text) -> str:
    """Returns stdout without the result and the progress events."""
    if found := result(text):
        text = text[: found.start] + text[found.end :].lstrip(b"\r\n")
    return _EVENT_LINE.sub(b"", text).decode(errors="replace").replace("\r\n", "\n").rstrip("\n")


def own_error(text: Text) -> tuple[str | None, str | None]:
    """Returns the code and message of a skill's `{"error": ..., "message": ...}`."""
    found = result(text)
    fields = json_text.members(text, found.start, ("error", "message")) if found else {}
    if error := fields.get("error"):
        fields = {"code": error, **fields}
        fields |= json_text.members(text, error.start, ("code", "message"))
    code, message = (_scalar(text, fields.get(name)) for name in ("code", "message"))
    code = str(code) if type(code) in (str, int) else None
    message = message if isinstance(message, str) else None
    if code and (" " in code or len(code) > 128):  # a sentence, not a code
        return None, f"{code}: {message}" if message else code
    return code, message


def _scalar(text: Text, place: slice | None) -> object:
    value = text[place] if place else b""
    if not _SCALAR.match(value):
        return None
    return json.loads(value.decode(errors="replace"))


def events(lines: bytes) -> bytes:
    """Returns the progress events among complete lines of stdout, as JSON lines."""
    return b"".join(_event(name, rest.strip()) for name, rest in _EVENT.findall(lines))


def _event(name: bytes, rest: bytes) -> bytes:
    data = rest or b"{}"
    is_object = data.startswith(b"{") and json_text.scan(data, 0) == (len(data), True, True)
    if not is_object or not json_text.is_utf8(data):
        data = json_text.dumps({"message": rest.decode(errors="backslashreplace")})
    event = json_text.dumps(name.decode(errors="backslashreplace"))
    return b'{"event":%b,"data":%b}\n' % (event, data.replace(b"\r", b""))
