"""Finds `enabled: false` and `scope` in a skill that does not load.

An edit that disables a skill or narrows its scope must apply, whatever else is wrong with it.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from pydantic import ValidationError

from skill_operator.contract import layout
from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import Report
from skill_operator.contract.settings import Live
from skill_operator.loader import documents
from skill_operator.loader.formats.vocabulary import BOOLEANS

_KEYS = ("enabled", "scope")
_LINE = re.compile(r"""(?mi)^["']?(enabled|scope)["']?[ \t]*:[ \t]*["']?([^\s"'#]+)""")
_JSON_TOKEN = re.compile(
    r'"(enabled|scope)"\s*+:\s*+("[^"\n]*+"|\w++)|"(?:[^"\\\n]|\\.)*+"?|[][{}]'
)
_END_OF_HEAD = re.compile(r"(?m)^(```|~~~)|\S\s*\n---")


@dataclass(frozen=True)
class Restrictions:
    """The limits on who may call that an edit states. The defaults restrict nothing."""

    disabled: bool = False
    scope: str = "public"
    """The widest scope that the edit leaves."""

    def applied_to(self, live: Live) -> Live:
        enabled, scope = live.enabled and not self.disabled, narrowest(live.scope, self.scope)
        return live.model_copy(update={"enabled": enabled, "scope": scope})


def narrowest(first: str, second: str) -> str:
    """Returns the scope that admits only the callers whom both scopes admit."""
    if first == "public" or first == second:
        return second
    return first if second == "public" else "private"


def read(files: Files, spec: Mapping[str, Any]) -> Restrictions:
    """Returns the restrictions. A key in `spec` wins over the files, as it does when they load."""
    stated = [(key, value) for key, value in _in_files(files) if key not in spec]
    stated += [(key, str(spec[key])) for key in _KEYS if key in spec]
    enabled = [BOOLEANS.get(value.lower()) for key, value in stated if key == "enabled"]
    scopes = [_scope(value) for key, value in stated if key == "scope"]
    disabled = any(value is False for value in enabled)
    return Restrictions(disabled, scope=reduce(narrowest, scopes, "public"))


def find_in_text(text: str) -> list[tuple[str, str]]:
    """Finds `enabled` and `scope`, with their values, in YAML that does not parse."""
    return [(key.lower(), value) for key, value in _LINE.findall(text)]


def _in_files(files: Files) -> Iterator[tuple[str, str]]:
    """Yields each `enabled` and `scope` that the files state, as a key and its value."""
    described = {
        path: data for path, data in files.items() if layout.may_describe(path) and data.strip()
    }
    for last_resort in (layout.JSON_MANIFEST, *reversed(layout.WORKFLOWS)):
        if len(described) > 1:
            described.pop(last_resort, None)
    found = documents.read_documents(described, Report())
    for path, data in described.items():
        if found and path in found.keys:
            keys = found.keys[path]
            yield from ((key, keys[key].text) for key in _KEYS if key in keys)
        else:
            text = "\n".join(data.decode("utf-8-sig", "replace").splitlines())
            if path == layout.JSON_MANIFEST:
                yield from _in_broken_json(text)
            else:
                yield from find_in_text(_head(path, text))
    if found and found.complete and not found.all("scope"):
        yield "scope", Live().scope  # Removing the key narrows the scope to the default.


def _in_broken_json(text: str) -> Iterator[tuple[str, str]]:
    """Yields the restrictions of the outermost object. A permission has a `scope` of its own."""
    depth = 0
    for match in _JSON_TOKEN.finditer(text):
        depth += (match[0] in "{[") - (match[0] in "}]")
        if match[1] and depth == 1:
            yield match[1], match[2].strip('"')


def _head(path: str, text: str) -> str:
    """Returns a file without the prose of skill.md, whose examples may hold any key."""
    end = _END_OF_HEAD.search(text, 3) if layout.is_document(path) else None
    return text[: end.start() + 1] if end else text


def _scope(text: str) -> str:
    """Returns a scope in its canonical form, or `private` if it is not a valid one."""
    word = text.lower().rstrip(".")
    try:
        return Live(scope=word if word in ("private", "public") else text).scope
    except ValidationError:
        return "private"
