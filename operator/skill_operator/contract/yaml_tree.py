"""Reads YAML into a tree that knows its lines and keeps every scalar as it was typed.

`safe_load` would make `no` false and `1.10` 1.1, and would keep the last of two equal keys.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.limits import MAX_DEPTH, MAX_YAML

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_ENTRY = re.compile(r"( *(?:- +)?)([\w-]+):(?: +(.*))?")
_PROSE_KEYS = {"description", "meaning", "hint", "message"}
_MAX_REPAIRS = 20


@dataclass(frozen=True)
class Node:
    value: "dict[str, Node] | list[Node] | str | float | bool | None"
    """From a file, a scalar is text or None. Numbers and booleans come only from `Skill.spec`."""
    at: Place
    quoted: bool = False

    @classmethod
    def of(cls, value: Any, at: Place) -> "Node":
        if isinstance(value, Mapping):
            return cls({str(k): cls.of(v, at) for k, v in value.items() if v is not None}, at)
        return cls([cls.of(each, at) for each in value] if isinstance(value, list) else value, at)

    @property
    def entries(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        return self.value if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        """Gives back the brackets of a `[value]` that was meant as text."""
        if isinstance(self.value, dict):
            return "{" + ", ".join(f"{k}: {v.text}" for k, v in self.value.items()) + "}"
        if isinstance(self.value, list):
            return "[" + ", ".join(each.text for each in self.value) + "]"
        return "" if self.value is None else str(self.value).strip()

    def as_written(self) -> Any:
        if isinstance(self.value, dict):
            return {key: each.as_written() for key, each in self.value.items()}
        return (
            [each.as_written() for each in self.value]
            if isinstance(self.value, list)
            else self.value
        )


class _Refused(Exception):
    def __init__(self, at: Place, message: str) -> None:
        super().__init__(message)
        self.at = at


def parse(text: str, start: Place, is_strict: Callable[[str], bool], report: Report) -> Node | None:
    """A mapping, or None after an error.

    Prose that breaks YAML is read as text, with a warning, unless `is_strict` claims its key.
    """
    lines = text.split("\n")
    repaired: dict[int, list[str]] = {}
    first: yaml.YAMLError | None = None
    for _ in range(_MAX_REPAIRS):
        try:
            root = _Builder(_patched(lines, repaired), start).root()
        except _Refused as refusal:
            report.error(refusal.at, "yaml", str(refusal))
            return None
        except yaml.YAMLError as error:
            first = first if first and _lines_of(first) == _lines_of(error) else error
            if not any(_repair(lines, n, is_strict, repaired) for n in _lines_of(error)):
                break
        else:
            for index in repaired:
                key = lines[index].partition(":")[0].lstrip("- ")
                message = f"The value of {key!r} is not valid YAML and was read as text. Quote it."
                report.warning(Place(start.file, start.line + index), "unquoted-text", message)
            return root
    index = min(_lines_of(first), default=0)
    report.error(Place(start.file, start.line + index), "yaml", _exas_written(first, lines[index:]))
    return None


def _exas_written(error: yaml.YAMLError | None, rest: list[str]) -> str:
    if rest and rest[0].lstrip(" ").startswith("\t"):
        return "YAML cannot be indented with tabs. Use spaces."
    if rest and rest[0].startswith("```"):
        return "A Markdown code fence is not YAML. Remove both fence lines."
    problem = getattr(error, "problem", None) or getattr(error, "reason", "")
    return f"Invalid YAML: {problem}. Check indents and brackets, and quote text that holds ': '."


def _patched(lines: list[str], repaired: dict[int, list[str]]) -> str:
    patched = list(lines)
    for index, replacement in repaired.items():
        patched[index : index + len(replacement)] = replacement
    return "\n".join(patched)


def _lines_of(error: yaml.YAMLError | None) -> list[int]:
    """Where the parser stopped, then where the unclosed bracket or quote began."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return []
    marks = [error.problem_mark, None if "block" in (error.context or "") else error.context_mark]
    return [mark.line for mark in marks if mark]


def _repair(
    lines: list[str], fault: int, is_strict: Callable[[str], bool], repaired: dict[int, list[str]]
) -> bool:
    """Quotes the innermost entry around a faulty line, if that entry can only be prose."""
    owners = list(_owners(lines, fault))
    for index, entry in owners:
        lead, key, value = entry[1], entry[2], entry[3] or ""
        if index in repaired or not (key in _PROSE_KEYS or not is_strict(owners[-1][1][2])):
            continue
        end = index + 1
        while end < len(lines) and (not lines[end] or _indent(lines[end]) > len(lead)):
            end += 1
        # A setting that was indented by mistake must not vanish into the text above it.
        entries = filter(None, map(_ENTRY.fullmatch, lines[index:end]))
        if any(is_strict(each[2]) and each[2] not in _PROSE_KEYS for each in entries):
            return False
        whole = " ".join(filter(None, [value, *map(str.strip, lines[index + 1 : end])]))
        if len(whole) > 1 and whole[0] == whole[-1] and whole[0] in "'\"":
            whole = whole[1:-1]
        quoted = f"{lead}{key}: {json.dumps(whole, ensure_ascii=False)}"
        for inner in range(index, end):
            repaired.pop(inner, None)
        repaired[index] = [quoted] + [""] * (end - index - 1)
        return True
    return False


def _owners(lines: list[str], fault: int) -> Iterator[tuple[int, re.Match[str]]]:
    """The `key:` lines that enclose a line, innermost first."""
    depth = len(lines[fault]) + 1 if fault < len(lines) else 0
    for index in range(min(fault, len(lines) - 1), -1, -1):
        entry = _ENTRY.fullmatch(lines[index])
        if entry and len(entry[1]) < depth:
            depth = len(entry[1])
            yield index, entry
        elif index == fault:
            depth = _indent(lines[index])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


class _Builder:
    """Works on the event stream, so that a bomb is refused before it is expanded."""

    def __init__(self, text: str, start: Place) -> None:
        if len(text) > MAX_YAML:
            raise _Refused(start, f"The YAML is over {MAX_YAML} characters. Shorten it.")
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._start = start
        self._anchors: dict[str, tuple[Node, int]] = {}
        self._size = 0

    def root(self) -> Node:
        documents = [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        root, *more = [each for each in documents if each.value] or [Node({}, self._start)]
        if more:
            raise _Refused(more[0].at, "A second YAML document starts here. Remove the '---'.")
        if not isinstance(root.value, dict):
            raise _Refused(root.at, "Expected lines of the form 'key: value'.")
        return root

    def _node(self, event: Any, depth: int) -> Node:
        at = Place(self._start.file, self._start.line + event.start_mark.line)
        before = self._size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _Refused(at, f"{quote(f'*{event.anchor}')} names no anchor. Quote it.")
            node, size = self._anchors[event.anchor]
            self._grow(size, depth, at)
            self._grow(0, depth + _height(node), at)
            return node
        self._grow(len(getattr(event, "value", "")) or 1, depth, at)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null")
            node = Node(None if is_null else event.value, at, bool(event.style))
        else:
            children = []
            while not isinstance(child := next(self._events), yaml.CollectionEndEvent):
                children.append(self._node(child, depth + 1))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = Node(children if is_list else _mapping(children), at)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
        return node

    def _grow(self, size: int, depth: int, at: Place) -> None:
        self._size += size
        if self._size > MAX_YAML:
            raise _Refused(at, f"Aliases expand the YAML past {MAX_YAML} characters. Use fewer.")
        if depth > MAX_DEPTH:
            raise _Refused(at, f"The YAML is nested over {MAX_DEPTH} levels deep. Flatten it.")


def _height(node: Node) -> int:
    return max((1 + _height(each) for each in node.items or node.entries.values()), default=0)


def _mapping(children: list[Node]) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text in entries:
            lines = f"lines {entries[key.text].at.line} and {key.at.line}"
            raise _Refused(key.at, f"The key {quote(key.text)} is on {lines}. Keep one.")
        entries[key.text] = Node(value.value, key.at, value.quoted)
    if merged := entries.pop("<<", None):
        for base in merged.items or [merged]:
            entries = base.entries | entries
    return entries
