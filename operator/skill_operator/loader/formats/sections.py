"""Reads a contract that is written as the sections of skill.md."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.names import split_title
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.loader.formats import vocabulary
from skill_operator.loader.formats.input_table import input_schema
from skill_operator.loader.formats.markdown import Block, Row, bare, tables
from skill_operator.loader.formats.strict_json import json_values
from skill_operator.loader.interface import Interface

_PARTS = {
    "inputs": "'## Input Parameters' (输入参数) with a table of Field, Type and Required",
    "output": "'## Output Format' (输出格式) with a JSON example in a code block",
    "examples": "'## Examples' (示例调用) with JSON inputs, in code blocks or an Input column",
    "errors": "'## Error Codes' (错误码) with a table of Code, Meaning and What to check",
}
_NOTHING = re.compile(r"(?i)(none|n/a|no (inputs?|parameters|errors|error codes)|无\w{0,4})[.。]?")
_RESULT_LABEL = re.compile(
    r"(?i)\W*(expected )?(output|response|result|returns|(预期)?(输出|返回|响应|结果)+)\W*"
)


@dataclass(frozen=True)
class Outline:
    """A document's title, and the blocks of each section that a contract knows."""

    title: Block | None
    sections: dict[str, list[Block]]
    """The blocks of each section, beginning with its heading."""

    @classmethod
    def of(cls, blocks: list[Block]) -> "Outline":
        title = next((block for block in blocks if block.level == 1), None)
        sections: dict[str, list[Block]] = defaultdict(list)
        current, level = None, 0
        for block in blocks:
            # A deeper heading inside a known section belongs to that section.
            if block.level and block is not title and (not current or block.level <= level):
                current, level = vocabulary.lookup(vocabulary.SECTIONS, block.text), block.level
            if current:
                sections[current].append(block)
        return cls(title, dict(sections))

    def prose(self, section: str) -> str:
        """Returns the paragraphs of a section as one text."""
        return "\n\n".join(b.text for b in self.sections.get(section, ()) if b.kind == "text")

    @property
    def parts(self) -> int:
        """How many of a contract's six parts seem to be here."""
        return sum(
            [
                bool(self.title and split_title(bare(self.title.text))[1]),
                "description" in self.sections,
                "inputs" in self.sections,
                any(map(_is_json, self.sections.get("output", ()))),
                any('{"' in b.text or _is_json(b) for b in self.sections.get("examples", ())),
                "errors" in self.sections,
            ]
        )


def read(outline: Outline, start: Place, report: Report) -> Interface:
    interface = Interface()
    # Each reader says whether it found its part. Errors come before the examples that name them.
    readers = {"inputs": _inputs, "output": _output, "errors": _errors, "examples": _examples}
    for part, reader in readers.items():
        blocks, errors_before = outline.sections.get(part, []), report.errors
        found = reader(blocks, interface, report)
        says_none = part in ("inputs", "errors") and _NOTHING.fullmatch(outline.prose(part))
        if not found and not says_none and report.errors == errors_before:
            at = blocks[0].at if blocks else start
            report.error(at, "missing-part", f"The contract lacks its {part}. Add {_PARTS[part]}.")
    return interface


def _is_json(block: Block) -> bool:
    if block.kind != "code":
        return False
    return block.language.startswith("json") or block.text.lstrip().startswith(("{", "["))


def _json(text: str, at: Place, report: Report) -> list[tuple[Any, Place]]:
    """Returns each JSON value in a text with its place, or none after an error."""
    try:
        return [(value, Place(at.file, at.line + lines)) for value, lines in json_values(text)]
    except json.JSONDecodeError as error:
        line, cause = at.line + error.lineno - 1, error.msg
    except ValueError as error:
        line, cause = at.line, str(error)
    fix = "Use straight double quotes, and no comments, '...' or trailing commas."
    report.error(Place(at.file, line), "json", f"Invalid JSON: {cause}. {fix}")
    return []


def _records(
    blocks: list[Block], words: dict[str, str], needed: set[str], report: Report
) -> Iterator[tuple[Row, list[str | None], list[Row]]]:
    """Yields each table that has the needed columns, as its header, columns and rows."""
    for table in tables(blocks, report):
        columns = [vocabulary.lookup(words, cell) for cell in table.header.cells]
        if needed <= set(columns):
            yield table.header, columns, table.rows


def _inputs(blocks: list[Block], interface: Interface, report: Report) -> bool:
    found = list(_records(blocks, vocabulary.INPUT_COLUMNS, {"field", "type"}, report))
    interface.input_schema = input_schema(found, report)
    return bool(found)


def _output(blocks: list[Block], interface: Interface, report: Report) -> bool:
    block = next(filter(_is_json, blocks), None)
    if not block or not (values := _json(block.text, block.at, report)):
        return False
    example = values[0][0]
    schema = _inferred([example])
    if schema:
        schema["type"] = schema["type"][0]  # The output as a whole may not be null.
    if isinstance(example, dict):
        schema["required"] = [name for name, value in example.items() if value is not None]
    interface.output_schema = schema
    return True


def _inferred(values: list[Any]) -> Schema:
    """Infers a schema from example values.

    It is as loose as correct output needs: it admits any number for a number, a null anywhere, and
    further fields.
    """
    names = {bool: "boolean", str: "string", list: "array", dict: "object"}
    types = sorted({names.get(type(value), "number") for value in values if value is not None})
    schema: Schema = {"type": [*types, "null"]} if types else {}
    fields: dict[str, list[Any]] = defaultdict(list)
    items: list[Any] = []
    for value in values:
        if isinstance(value, list):
            items += value
        elif isinstance(value, dict):
            for name, each in value.items():
                fields[name].append(each)
    if fields:
        schema["properties"] = {name: _inferred(each) for name, each in fields.items()}
    if items:
        schema["items"] = _inferred(items)
    return schema


def _errors(blocks: list[Block], interface: Interface, report: Report) -> bool:
    found = list(_records(blocks, vocabulary.ERROR_COLUMNS, {"code"}, report))
    for _, columns, rows in found:
        # Columns under other names are taken in the usual order.
        unnamed = iter(name for name in ("meaning", "hint") if name not in columns)
        columns = [column or next(unnamed, None) for column in columns]
        for row in rows:
            cells = dict(zip(columns, row.cells, strict=True))
            meaning, hint = cells.get("meaning", ""), cells.get("hint", "")
            vocabulary.refuse_placeholder(meaning, row.at, report)
            interface.add_error(bare(cells["code"]), meaning, hint, row.at, report)
    return bool(found)


def _examples(blocks: list[Block], interface: Interface, report: Report) -> bool:
    """Reads the examples in code blocks and tables. One whose caption names a code must fail."""
    found = [each for group in _subsections(blocks[1:]) for each in _captioned(group)]
    for _, columns, rows in _records(blocks, vocabulary.EXAMPLE_COLUMNS, {"input"}, report):
        column = columns.index("input")
        for row in rows:
            caption = " ".join(row.cells[:column] + row.cells[column + 1 :])
            found.append((bare(row.cells[column]) or "null", row.at, caption))
    for text, at, caption in sorted(found, key=lambda each: each[1].line):
        words = re.findall(r"\w(?:[-.:\w]*\w)?", caption, re.A)
        code = next((word for word in words if word in interface.errors), None)
        for value, place in _json(text, at, report):
            interface.add_example(value, code, place, report)
    return bool(found)


def _subsections(blocks: list[Block]) -> list[list[Block]]:
    """Splits blocks at each heading that is not a result's label, and drops HTML and tables."""
    groups: list[list[Block]] = [[]]
    for block in blocks:
        if block.level and not _RESULT_LABEL.fullmatch(block.text):
            groups.append([])
        if block.kind != "html" and not block.text.startswith("|"):
            groups[-1].append(block)
    return groups


def _captioned(group: list[Block]) -> Iterator[tuple[str, Place, str]]:
    """Yields each input in a subsection's code blocks, with its place and the text about it."""
    inputs: list[Block] = []
    gaps: list[list[str]] = [[]]  # the texts before the first input, then those after each input
    results: dict[int, list[str]] = defaultdict(list)  # the result shown for each input
    for block in group:
        label = gaps[-1][-1].rpartition("\n")[2] if gaps[-1] else ""
        if _is_json(block) and inputs and _RESULT_LABEL.fullmatch(label):
            results[len(inputs) - 1] += [*gaps[-1], block.text]
            gaps[-1] = []
        elif _is_json(block):
            inputs.append(block)
            gaps.append([])
        else:
            gaps[-1].append(block.text)
    # Captions stand above their blocks, unless the first block has none and the last is followed
    # by one. The subsection's heading is no caption.
    headings = 1 if group and group[0].level else 0
    captions_are_below = bool(gaps[-1]) and len(gaps[0]) == headings
    for index, block in enumerate(inputs):
        beside = gaps[index + 1] if captions_are_below else gaps[index]
        caption = beside + results[index]
        if index == 0:
            caption += gaps[0]
        if index == len(inputs) - 1:
            caption += gaps[-1]
        yield block.text, block.at, " ".join(caption)
