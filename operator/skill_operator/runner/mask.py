"""Hides the values of Secrets in what a caller is told."""

import json
import re
import threading
from urllib.parse import quote, quote_plus

from . import json_text

_SHORT = 8
_VERSIONS = 4
_STRING = re.compile(rb'("(?:[^"\\]++|\\.)*+")\s*+(:)?')
# A value in JSON, YAML, INI or NAME=value lines, or the password in a URL.
_FIELDS = (
    re.compile(r'"((?:[^"\\\n]++|\\.)*+)"(\s*+:)?'),
    re.compile(r"""^[^=:\n]*+[=:][ \t]*+["']?([^\n]*[^\s"',;])()""", re.MULTILINE),
    re.compile(r"://[^\s:/@]*+:([^\s/@]++)@()"),
)


class Mask:
    """Replaces the values of Secrets by `***`.

    It remembers a few versions of each Secret, since a call or a worker may hold an older one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._versions: dict[str, dict[str, set[str]]] = {}
        self._encodings: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._encodings)

    def learn(self, source: str, content: bytes, *, in_parts: bool = False) -> None:
        """Adds a value to hide.

        With `in_parts` it also hides each line and field, since a skill may parse a file and print
        a part of it.
        """
        value = content.decode(errors="replace")
        with self._lock:
            versions = self._versions.setdefault(source, {})
            if value in versions:
                versions[value] = versions.pop(value)  # it is now the newest
                return
            versions[value] = _encodings(content) | (_parts(value) if in_parts else set())
            if len(versions) > _VERSIONS:
                del versions[next(iter(versions))]
            known: set[str] = set()
            for of_one_source in self._versions.values():
                known.update(*of_one_source.values())
            self._encodings = sorted(known, key=len, reverse=True)

    def text(self, text: str) -> str:
        for encoded in self._encodings:
            if len(encoded) >= _SHORT:
                text = text.replace(encoded, "***")
            elif encoded in text:
                # A Secret also holds values such as `1` and `us`, which are part of many words.
                text = re.sub(rf"(?<!\w){re.escape(encoded)}(?!\w)", "***", text)
        return text

    def json(self, text: bytes) -> bytes:
        """Masks only the string values in JSON, so that it stays JSON of the same shape."""

        def hide(found: re.Match[bytes]) -> bytes:
            is_key = found[2] is not None
            if is_key:
                return found[0]
            value = json.loads(found[1])
            masked = self.text(value)
            return found[0] if masked == value else json_text.dumps(masked)

        return _STRING.sub(hide, text)


def _encodings(content: bytes) -> set[str]:
    """Returns the forms in which a program commonly prints a value."""
    bare = content.strip()
    if not bare:
        return set()
    value = bare.decode(errors="surrogateescape")
    escaped = {repr(value)[1:-1], json.dumps(value)[1:-1], repr(bare)[2:-1]}
    in_urls = {quote(bare), quote(bare, safe=""), quote_plus(bare)}
    return {bare.decode(errors="replace"), *escaped, *in_urls}


def _parts(value: str) -> set[str]:
    """Returns the encodings of each line and each field of a file, leaving out short ones."""
    parts = [line.strip() for line in value.splitlines()]
    parts += [part for field in _FIELDS for part, is_key in field.findall(value) if not is_key]
    parts += [line for part in parts for line in part.split("\\n")]  # a PEM key inside JSON
    return {each for part in parts if len(part) >= _SHORT for each in _encodings(part.encode())}
