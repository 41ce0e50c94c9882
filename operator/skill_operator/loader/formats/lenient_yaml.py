"""Reads the YAML of a skill's author, in which unquoted prose often breaks the syntax.

A line such as `description: Use when: ...` is quoted and read again, with a warning. A setting is
never repaired, since a limit that became text would be lost.
"""

import json
import re
from collections.abc import Callable, Iterator

from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node, YamlSyntaxError

_ENTRY = re.compile(r"(?P<lead> *(?:- +)?)(?P<key>[\w-]+):(?: +(?P<value>.*))?")
_PROSE_KEYS = {"description", "meaning", "hint", "message"}
_MAX_REPAIRS = 20

_Repairs = dict[int, list[str]]
"""The lines that replace an entry, by the index of its first line."""


def parse(text: str, start: Place, is_strict: Callable[[str], bool], report: Report) -> Node | None:
    """Returns the mapping, or None after an error. `is_strict` tells the keys never to repair."""
    try:
        return _parse_with_repairs(text.split("\n"), start, is_strict, report)
    except TextError as error:
        report.error(error.at, "yaml", error.message)
        return None


def _parse_with_repairs(
    lines: list[str], start: Place, is_strict: Callable[[str], bool], report: Report
) -> Node:
    repairs: _Repairs = {}
    errors: list[YamlSyntaxError] = []
    for _ in range(_MAX_REPAIRS):
        try:
            root = yaml_tree.read_mapping(_repaired_text(lines, repairs), start)
        except YamlSyntaxError as error:
            # Where a repair did not help, the error about the author's own text says more.
            if not errors or errors[-1].suspects != error.suspects:
                errors.append(error)
            if not any(_repair(lines, line, is_strict, repairs) for line in error.suspects):
                break
        else:
            for index in repairs:
                key = lines[index].partition(":")[0].lstrip("- ")
                message = f"The value of {key!r} is not valid YAML and was read as text. Quote it."
                report.warning(Place(start.file, start.line + index), "unquoted-text", message)
            return root
    raise errors[-1]


def _repaired_text(lines: list[str], repairs: _Repairs) -> str:
    repaired = list(lines)
    for index, replacement in repairs.items():
        repaired[index : index + len(replacement)] = replacement
    return "\n".join(repaired)


def _repair(
    lines: list[str], fault: int, is_strict: Callable[[str], bool], repairs: _Repairs
) -> bool:
    """Quotes the innermost entry around a faulty line that can only be prose, if there is one."""
    enclosing = list(_enclosing_entries(lines, fault))
    if not enclosing:
        return False
    _, outermost = enclosing[-1]
    for index, entry in enclosing:
        may_be_prose = entry["key"] in _PROSE_KEYS or not is_strict(outermost["key"])
        if index in repairs or not may_be_prose:
            continue
        end = _end_of_entry(lines, index, len(entry["lead"]))
        # A setting that was indented by mistake must not vanish into the text above it.
        keys = {found["key"] for found in map(_ENTRY.fullmatch, lines[index:end]) if found}
        if any(map(is_strict, keys - _PROSE_KEYS)):
            return False
        for inner in range(index, end):
            repairs.pop(inner, None)
        # Blank lines keep the numbers of the lines below.
        repairs[index] = [_quoted(entry, lines[index + 1 : end])] + [""] * (end - index - 1)
        return True
    return False


def _end_of_entry(lines: list[str], index: int, indent: int) -> int:
    end = index + 1
    while end < len(lines) and (not lines[end] or _indent(lines[end]) > indent):
        end += 1
    return end


def _quoted(entry: re.Match[str], continuation: list[str]) -> str:
    """Writes an entry and its further lines as one line with a quoted value."""
    value = " ".join(filter(None, [entry["value"], *map(str.strip, continuation)]))
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return f"{entry['lead']}{entry['key']}: {json.dumps(value, ensure_ascii=False)}"


def _enclosing_entries(lines: list[str], fault: int) -> Iterator[tuple[int, re.Match[str]]]:
    """Yields the `key:` lines that enclose a line, innermost first, each with its index."""
    indent = len(lines[fault]) + 1 if fault < len(lines) else 0
    for index in range(min(fault, len(lines) - 1), -1, -1):
        entry = _ENTRY.fullmatch(lines[index])
        if entry and len(entry["lead"]) < indent:
            indent = len(entry["lead"])
            yield index, entry
        elif index == fault:
            indent = _indent(lines[index])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
