"""Tells a skill's result, its progress events and its logs apart, in time linear in the text."""

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from .connection import json_line

_DECODER = json.JSONDecoder()
_OPENING = re.compile(r'^[ \t]*(?=\{\s*["}]|\[\s*(?:[-\d"{\[\]]|true|false|null|NaN|Inf))', re.M)
# Nothing more on the line, and no sign on the next that it was only a part of a larger value.
_ENDING = re.compile(r"(?=[ \t\r]*+$)(?!\s*+[\]},])", re.M)
_SCALAR = re.compile(r'^(?:-?\d[\d.eE+-]*|".*"|true|false|null)' + _ENDING.pattern, re.M)
_EVENT = re.compile(rb"^\[event\] +(\S+)(.*)$", re.M)


class Found(NamedTuple):
    value: Any
    start: int
    end: int


def result(text: str) -> Found | None:
    """The last object or array with lines to itself, or if there is none, the last scalar.

    So a count printed after the result is a log. A broken result yields nothing, rather than one
    of its own parts or an earlier log line in JSON.
    """
    found, broken, position = None, False, 0
    while opening := _OPENING.search(text, position):
        start = opening.end()
        candidate, end = _decode(text, start)
        line_end = _line_end(text, end)
        if candidate:
            inside_broken = broken and opening.group()
            if _ENDING.match(text, end) and not inside_broken:
                found, broken = candidate, False
            position = line_end
        else:
            if text[start] == "{" or text.find("\n", start, end) >= 0:
                found, broken = None, True
            position = max(text.rfind("\n", start, end), _line_end(text, start))
    return found if found or broken else _last_scalar(text)


def _decode(text: str, start: int) -> tuple[Found | None, int]:
    """The value at `start`, if any, and how far reading got.

    A decoding error counts the lines before it, so the decoder sees only a growing window.
    """
    stop = _line_end(text, start)
    while True:
        try:
            value, length = _DECODER.raw_decode(text[start:stop])
        except json.JSONDecodeError as error:
            if start + error.pos < stop or stop == len(text):
                return None, start + error.pos
            stop = _line_end(text, stop + 4 * (stop - start))
        except (ValueError, RecursionError):  # too many digits, or too deep
            return None, stop
        else:
            return Found(value, start, start + length), start + length


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _last_scalar(text: str) -> Found | None:
    for line in reversed(_SCALAR.findall(text)):
        with suppress(ValueError):
            value, start = json.loads(line), text.rfind(line)
            return Found(value, start, start + len(line))
    return None


def logs(text: str) -> str:
    if found := result(text):
        text = text[: found.start] + text[found.end :].lstrip("\r\n")
    return "\n".join(line for line in text.splitlines() if not line.startswith("[event] "))


def own_error(text: str) -> tuple[str | None, str | None]:
    """The code and message of a skill's `{"error": ..., "message": ...}`."""
    found = result(text)
    fields: dict[str, Any] = found.value if found and isinstance(found.value, dict) else {}
    code, message = fields.get("error"), fields.get("message")
    if isinstance(nested := code, dict):
        code, message = nested.get("code"), nested.get("message", message)
    code = str(code) if type(code) in (str, int) else None
    message = message if isinstance(message, str) else None
    if code and (" " in code or len(code) > 128):  # a sentence, not a code
        return None, f"{code}: {message}" if message else code
    return code, message


def events(lines: bytes) -> bytes:
    """The progress events among whole lines, as JSON lines."""
    return b"".join(_event(name, rest.strip()) for name, rest in _EVENT.findall(lines))


def _event(name: bytes, rest: bytes) -> bytes:
    event, text = name.decode(errors="replace"), rest.decode(errors="replace")
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(text or "{}"), dict):
            return json_line({"event": event, "data": data})
    return json_line({"event": event, "data": {"message": text}})
