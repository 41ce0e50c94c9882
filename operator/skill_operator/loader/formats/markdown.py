"""Splits a Markdown document into front matter, blocks and tables that know their lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from mistune import BlockParser, BlockState, InlineParser

from skill_operator.contract.diagnostics import Place, Report

_PREAMBLE = re.compile(r"(?:\n|[ \t]*<!--.*?-->|# *(?:\w+: *)?[^\s]+\.(?i:md)$)*+", re.S | re.M)
_FRONT_MATTER = re.compile(
    r"(?:# *\S*/\S*\n+)?(?P<open>[ \t]*---+\n)(?:(?P<yaml>.*?)^(?:---+|\.\.\.)$)?", re.S | re.M
)
_STRAY_FRONT_MATTER = re.compile(
    r"(?:(?:(?!```|~~~).*\n){1,5}?---\n)?(?P<keys>[a-z_]+:.*\n)(?:(?:[\w-]+:| ).*\n)*+---\n"
)
_SCRIPT_TAG = re.compile(r"<script(?=[\s>/]|$)", re.I)
_DEEPEST_LIST = 5
"""mistune reads a line again for each level. Deeper lists and quotes are read as text."""
_BLOCK_KINDS = {"heading": "heading", "block_code": "code", "block_html": "html"}
_DELIMITER = re.compile(r"[-|:\s]+")


@dataclass(frozen=True)
class Block:
    """A heading, paragraph, code block or piece of HTML, with the line on which it starts."""

    kind: str
    """`heading`, `code`, `html` or `text`."""
    text: str
    at: Place
    level: int = 0
    """The level of a heading, and 0 for any other block."""
    language: str = ""


@dataclass(frozen=True)
class Document:
    front_matter: str | None
    """None if it is misplaced or never closed."""
    front_matter_at: Place
    body: str
    body_at: Place
    blocks: list[Block]


@dataclass(frozen=True)
class Row:
    cells: list[str]
    at: Place


@dataclass(frozen=True)
class Table:
    header: Row
    rows: list[Row] = field(default_factory=list)


def parse(text: str, file: str, report: Report) -> Document:
    document = split(text, file, report)
    blocks = list(_blocks(document.body, document.body_at))
    for block in blocks:
        _refuse_script_tag(block, report)
    return replace(document, blocks=blocks)


def split(text: str, file: str, report: Report) -> Document:
    """Finds the front matter and the body. It leaves out the blocks, which take far longer."""
    start = _after_preamble(text, 0)
    front_matter: str | None = ""
    at = Place(file)
    if match := _FRONT_MATTER.match(text, start):
        front_matter = match["yaml"]
        at = Place(file, text.count("\n", 0, match.end("open")) + 1)
        start = _after_preamble(text, match.end())
        if front_matter is None:
            message = "The front matter is never closed. End it with a line of '---'."
            report.error(Place(file, at.line - 1), "front-matter", message)
    elif match := _STRAY_FRONT_MATTER.match(text, start):
        # Read as prose, the limits in it would be lost silently.
        front_matter = None
        at = Place(file, text.count("\n", 0, match.start("keys")) + 1)
        message = "Front matter must come first in the file, between two lines of '---'. Move it."
        report.error(at, "front-matter", message)
    body = text[start:].rstrip() + "\n"
    return Document(front_matter, at, body, Place(file, text.count("\n", 0, start) + 1), [])


def _after_preamble(text: str, start: int) -> int:
    """Skips blank lines, comments, and the `# path` line that a pasted file often carries."""
    match = _PREAMBLE.match(text, start)
    return match.end() if match else start


def _blocks(body: str, start: Place) -> Iterator[Block]:
    state = BlockState()
    # mistune takes quadratic time on a heading that holds a long run of spaces.
    source = re.sub(r"[ \t]{100,}", " " * 100, body)
    state.process(source)
    BlockParser(max_nested_level=_DEEPEST_LIST).parse(state)
    # Its tokens carry no positions, so each is found again in the source, in order.
    cursor, line = 0, start.line
    for token in _leaves(state.tokens):
        text = token.get("text", token.get("raw", "")).strip("\n")
        first_line = None
        for piece in filter(None, map(str.strip, text.split("\n"))):
            found = source.find(piece, cursor, cursor + len(piece) + 4096)
            if found >= 0:
                line += source.count("\n", cursor, found)
                cursor = found + len(piece)
            if first_line is None:
                first_line = line
        if first_line is not None:
            attributes = token.get("attrs", {})
            yield Block(
                kind=_BLOCK_KINDS.get(token["type"], "text"),
                text=text,
                at=Place(start.file, first_line),
                level=attributes.get("level", 0),
                language=attributes.get("info", "").lower(),
            )


def _leaves(tokens: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for token in tokens:
        if "children" in token:
            yield from _leaves(token["children"])
        else:
            yield token


def _refuse_script_tag(block: Block, report: Report) -> None:
    if block.kind == "code" or not _SCRIPT_TAG.search(block.text):
        return
    if block.kind == "html":
        html = [re.sub(r"(?s)<!--.*?(-->|$)", "", block.text)]
    else:
        parser = InlineParser()
        parser.rules = ["escape", "codespan", "inline_html"]  # The rest are slow, and hide no tag.
        inline = _leaves(parser(block.text, {"ref_links": {}}))
        tags = [token["raw"] for token in inline if token["type"] == "inline_html"]
        html = [tag for tag in tags if not tag.startswith("<!")]
    if raw := next(filter(_SCRIPT_TAG.search, html), None):
        line = block.at.line + block.text.count("\n", 0, max(block.text.find(raw), 0))
        message = "Raw <script> HTML is not allowed. Put it in backticks or a code block."
        report.error(Place(block.at.file, line), "raw-script", message)


def tables(blocks: list[Block], report: Report) -> list[Table]:
    """Returns the tables in some blocks.

    They are read here, because mistune silently ends a table at its first bad row.
    """
    found: list[Table] = []
    for block in blocks:
        if block.kind != "text":
            continue
        lines = block.text.split("\n")
        in_table = False
        for index, line in enumerate(lines):
            if _is_delimiter(line):
                continue
            at = Place(block.at.file, block.at.line + index)
            if index + 1 < len(lines) and _is_delimiter(lines[index + 1]) and "|" in line:
                found.append(Table(Row(_cells(line), at)))
                in_table = True
            elif found and (in_table or line.lstrip().startswith("|")):
                in_table = True
                _add_row(found[-1], Row(_cells(line), at), report)
    return found


def _add_row(table: Table, row: Row, report: Report) -> None:
    if len(row.cells) != len(table.header.cells):
        report.error(
            row.at,
            "table-row",
            f"This row has {len(row.cells)} cells and its header has {len(table.header.cells)}. "
            "Give each column a cell, write a pipe inside a cell as \\|, and leave a blank line "
            "after the table.",
        )
    elif any(row.cells):
        table.rows.append(row)


def _is_delimiter(line: str) -> bool:
    return "|" in line and "-" in line and bool(_DELIMITER.fullmatch(line))


def _cells(line: str) -> list[str]:
    inner = re.sub(r"^\||(?<!\\)\|$", "", line.strip())
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", inner)]


def bare(text: str) -> str:
    """Returns a cell or heading without the backticks or bold around it."""
    for mark in ("**", "``", "`"):
        if len(text) > 2 * len(mark) and text.startswith(mark) and text.endswith(mark):
            text = text[len(mark) : -len(mark)].strip()
    return text
