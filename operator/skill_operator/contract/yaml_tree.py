"""The one YAML reader: for skills, annotations, policy files and evaluation cases.

It gives a tree that knows its lines and keeps every scalar as it was written. `yaml.safe_load`
would make `no` false and `1.10` 1.1, keep the last of two equal keys, and expand aliases without
limit. Every function here raises TextError.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from skill_operator.contract.diagnostics import Place, quote
from skill_operator.contract.limits import MAX_DEPTH, MAX_YAML, MAX_YAML_FILE
from skill_operator.contract.text import TextError, decode

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TYPING: Any = yaml.SafeLoader("")
"""Knows which type YAML gives to a scalar, and converts it. It is never given a document."""
_TAG_PREFIX = "tag:yaml.org,2002:"
_COLLECTION_TAGS = (None, f"{_TAG_PREFIX}map", f"{_TAG_PREFIX}seq")


@dataclass(frozen=True)
class Node:
    """A YAML value with its place. The place of a mapping's entry is that of its key."""

    value: "dict[str, Node] | list[Node] | str | float | bool | None"
    """From YAML, a scalar is text or None. Numbers and booleans come only from `Node.of`."""
    at: Place
    quoted: bool = False
    tag: str | None = None
    """The tag that the author wrote, such as `!!str`, in its long form."""
    has_complex_key: bool = False
    """True for a mapping with a key that is a list or a mapping, as `{{name}}` is."""

    @classmethod
    def of(cls, value: Any, at: Place) -> "Node":
        """Builds a tree from JSON data, without the entries that are null."""
        if isinstance(value, Mapping):
            return cls({str(k): cls.of(v, at) for k, v in value.items() if v is not None}, at)
        if isinstance(value, list):
            return cls([cls.of(each, at) for each in value], at)
        return cls(value, at)

    @property
    def entries(self) -> "dict[str, Node]":
        """The entries of a mapping, and none for any other value."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> "list[Node]":
        """The items of a list, and none for any other value."""
        return self.value if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        """The value as text. A `[value]` that was meant as text gets its brackets back."""
        if isinstance(self.value, dict):
            return "{" + ", ".join(f"{k}: {v.text}" for k, v in self.value.items()) + "}"
        if isinstance(self.value, list):
            return "[" + ", ".join(each.text for each in self.value) + "]"
        return "" if self.value is None else str(self.value).strip()

    def child(self, key: str) -> "Node":
        """Returns an entry of a mapping, or a null at this place if there is no such entry."""
        return self.entries.get(key, Node(None, self.at))

    def find(self, path: Iterable[str | int]) -> "Node":
        """Follows keys and indexes as far as they exist, and returns the node that it reaches."""
        node = self
        for step in path:
            if isinstance(step, str):
                node = node.entries.get(step, node)
            elif step < len(node.items):
                node = node.items[step]
        return node

    def as_written(self) -> Any:
        """Returns dicts and lists whose scalars are still text, for a schema to give them types."""
        if isinstance(self.value, dict):
            return {key: each.as_written() for key, each in self.value.items()}
        if isinstance(self.value, list):
            return [each.as_written() for each in self.value]
        return self.value

    def as_json(self) -> Any:
        """Returns JSON data in which YAML has given each scalar its type. A date stays text."""
        if self.has_complex_key:
            raise self._not_json()
        if isinstance(self.value, dict | list) and self.tag not in _COLLECTION_TAGS:
            raise self._not_json()
        if isinstance(self.value, dict):
            return {key: each.as_json() for key, each in self.value.items()}
        if isinstance(self.value, list):
            return [each.as_json() for each in self.value]
        return self._typed_scalar(self.value) if isinstance(self.value, str) else self.value

    def _typed_scalar(self, text: str) -> Any:
        tag = self.tag or _TYPING.resolve(yaml.ScalarNode, text, (not self.quoted, self.quoted))
        kind = tag.removeprefix(_TAG_PREFIX)
        if kind in ("str", "timestamp"):
            return text
        if kind not in ("null", "bool", "int", "float"):
            raise self._not_json()
        try:
            value = _TYPING.yaml_constructors[tag](_TYPING, yaml.ScalarNode(tag, text))
            json.dumps(value, allow_nan=False)  # Refuses `.inf`, and thousands of digits.
        except (ValueError, LookupError, OverflowError):
            raise self._not_json() from None
        return value

    def _not_json(self) -> TextError:
        return TextError(self.at, f"{quote(self.text)} has no meaning in JSON. Quote it.")


class YamlSyntaxError(TextError):
    """Text that is not YAML at all, as opposed to YAML that breaks one of our rules."""

    def __init__(self, error: yaml.YAMLError, text: str, start: Place) -> None:
        self.suspects = _suspect_lines(error)
        """The lines that may be at fault, counted from 0 within the text."""
        index = min(self.suspects, default=0)
        if isinstance(error, yaml.reader.ReaderError):  # a control character
            index = text.count("\n", 0, max(text.find(chr(error.character)), 0))
        lines = text.split("\n")
        index = min(index, len(lines) - 1)  # The parser puts the end of a text on a further line.
        message = _explain(error, lines[index])
        super().__init__(Place(start.file, start.line + index), message)


def read_mapping(text: str, start: Place, *, last_key_wins: bool = False) -> Node:
    """Reads a text that holds one mapping. A text with no values is an empty mapping.

    A repeated key is an error, unless `last_key_wins` is set.
    """
    documents = _read_documents(text, start, MAX_YAML, last_key_wins)
    if not documents:
        return Node({}, start)
    if len(documents) > 1:
        raise TextError(documents[1].at, "A second YAML document starts here. Remove the '---'.")
    if not isinstance(documents[0].value, dict):
        raise TextError(documents[0].at, "Expected lines of the form 'key: value'.")
    return documents[0]


def read_file(path: Path) -> list[Node]:
    """Reads the documents of a file that was named on the command line. May raise OSError."""
    data = path.read_bytes()
    # YAML tells its encoding as JSON does. PowerShell's `>` writes UTF-16.
    text = decode(data, str(path), json.detect_encoding(data))
    return _read_documents(text, Place(str(path)), MAX_YAML_FILE)


def _read_documents(
    text: str, start: Place, max_size: int, last_key_wins: bool = False
) -> list[Node]:
    """Returns the documents that are not empty."""
    if len(text) > max_size:
        raise TextError(start, f"The YAML is over {max_size} characters. Shorten it.")
    try:
        builder = _TreeBuilder(text, start, max_size, last_key_wins)
        return [each for each in builder.documents() if each.value]
    except yaml.YAMLError as error:
        raise YamlSyntaxError(error, text, start) from None


def _suspect_lines(error: yaml.YAMLError) -> list[int]:
    """Returns the line where the parser stopped, then where the open bracket or quote began."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return []
    marks = [error.problem_mark]
    if "block" not in (error.context or ""):
        marks.append(error.context_mark)
    return [mark.line for mark in marks if mark]


def _explain(error: yaml.YAMLError, line: str) -> str:
    if line.lstrip(" ").startswith("\t"):
        return "YAML cannot be indented with tabs. Use spaces."
    if line.startswith("```"):
        return "A Markdown code fence is not YAML. Remove both fence lines."
    if "${{" in line:
        return 'YAML reads the braces or the colon of an expression. Quote it: "${{ ... }}".'
    if "alias" in (getattr(error, "context", None) or "") and "*" in line:
        return "YAML takes a value that begins with * for an alias. Put it in quotes."
    problem = getattr(error, "problem", None) or getattr(error, "reason", "")
    return f"Invalid YAML: {problem}. Check indents and brackets, and quote text that holds ': '."


class _TreeBuilder:
    """Builds nodes from the parser's events, so that it can refuse an alias before expanding it."""

    def __init__(self, text: str, start: Place, max_size: int, last_key_wins: bool) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _PARSER)
        self._start = start
        self._max_size = max_size
        self._last_key_wins = last_key_wins
        self._size = 0
        """The characters so far, with aliases expanded."""
        self._anchors: dict[str, tuple[Node, int]] = {}
        """The node that each anchor names, and its size."""

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._node(next(self._events), 0)

    def _node(self, event: Any, depth: int) -> Node:
        at = Place(self._start.file, self._start.line + event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth, at)
        size_before = self._size
        self._grow(len(getattr(event, "value", "")) or 1, at)
        _check_depth(depth, at)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null")
            node = Node(None if is_null else event.value, at, bool(event.style), event.tag)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(self._children(depth + 1), at, tag=event.tag)
        else:
            children = self._children(depth + 1)
            keys, values = children[::2], children[1::2]
            is_complex = any(isinstance(key.value, dict | list) for key in keys)
            entries = _entries(keys, values, self._last_key_wins)
            node = Node(entries, at, tag=event.tag, has_complex_key=is_complex)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size_before
        return node

    def _children(self, depth: int) -> list[Node]:
        children = []
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                break
            children.append(self._node(event, depth))
        return children

    def _alias(self, event: yaml.AliasEvent, depth: int, at: Place) -> Node:
        if event.anchor not in self._anchors:
            raise TextError(at, f"{quote(f'*{event.anchor}')} names no anchor. Quote it.")
        node, size = self._anchors[event.anchor]
        self._grow(size, at)  # First, since measuring the height walks the expanded node.
        _check_depth(depth + _height(node), at)
        return node

    def _grow(self, size: int, at: Place) -> None:
        self._size += size
        if self._size > self._max_size:
            message = f"Aliases expand the YAML past {self._max_size} characters. Use fewer."
            raise TextError(at, message)


def _check_depth(depth: int, at: Place) -> None:
    if depth > MAX_DEPTH:
        raise TextError(at, f"The YAML is nested over {MAX_DEPTH} levels deep. Flatten it.")


def _height(node: Node) -> int:
    children = [*node.items, *node.entries.values()]
    return max((1 + _height(child) for child in children), default=0)


def _entries(keys: list[Node], values: list[Node], last_key_wins: bool) -> dict[str, Node]:
    """Pairs keys with values, and applies the merge key `<<`."""
    entries: dict[str, Node] = {}
    for key, value in zip(keys, values, strict=True):
        if key.text in entries and not last_key_wins:
            lines = f"lines {entries[key.text].at.line} and {key.at.line}"
            raise TextError(key.at, f"The key {quote(key.text)} is on {lines}. Keep one.")
        entries[key.text] = replace(value, at=key.at)
    if merged := entries.pop("<<", None):
        for base in merged.items or [merged]:
            entries = base.entries | entries
    return entries
