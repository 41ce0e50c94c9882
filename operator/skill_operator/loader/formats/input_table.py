"""Turns the input table of a Markdown contract into a JSON Schema."""

import re

from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.limits import MAX_DEPTH, MAX_FIELDS
from skill_operator.contract.schema import Schema
from skill_operator.loader.formats import vocabulary
from skill_operator.loader.formats.markdown import Row, bare
from skill_operator.loader.formats.strict_json import json_values
from skill_operator.loader.interface import check_default

_ORDER = ["field", "type", "required", "default", "description"]
_NO_DEFAULT = {"-", "--", "–", "——", "/", "n/a", "无", "null"}
_QUOTED = re.compile(r"'(.*)'|“(.*)”|‘(.*)’")


def input_schema(tables: list[tuple[Row, list[str | None], list[Row]]], report: Report) -> Schema:
    """Each table comes as its header, the meaning of each column, and its rows."""
    schema: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
    if sum(len(rows) for _, _, rows in tables) > MAX_FIELDS:
        report.error(tables[0][0].at, "limit", f"There are over {MAX_FIELDS} inputs. Use fewer.")
        return schema
    for header, columns, rows in tables:
        _check_header(header, columns, report)
        for row in rows:
            _add_field(schema, dict(zip(columns, row.cells, strict=True)), row.at, report)
    return schema


def _check_header(header: Row, columns: list[str | None], report: Report) -> None:
    known = [meaning for meaning in columns if meaning]
    standard = "Use the columns Field, Type, Required, Default, Description."
    if "required" not in known:
        report.error(header.at, "columns", f"The table has no Required column. {standard}")
    elif any(known.count(meaning) > 1 for meaning in _ORDER[:-1]):
        report.error(header.at, "columns", f"Two columns mean the same. {standard}")
    elif known != sorted(known, key=_ORDER.index):
        report.warning(header.at, "spelling", f"The columns were read by name. {standard}")
    for cell, meaning in zip(header.cells, columns, strict=True):
        if not meaning:
            hint = suggestion(cell.lower(), _ORDER)
            report.warning(header.at, "columns", f"The column {quote(cell)} is not read.{hint}")


def _add_field(root: Schema, cells: dict[str | None, str], at: Place, report: Report) -> None:
    name = bare(cells["field"])
    if not re.fullmatch(r"[\w$@][-\w$@]*(\.[-\w$@]+)*", name) or name.count(".") > MAX_DEPTH // 2:
        message = f"{quote(name)} is not a field name. Use letters, digits and '_', as in user_id."
        report.error(at, "field", message)
        return
    *parents, leaf = name.split(".")
    parent = root
    for step in parents:
        parent = parent.get("properties", {}).get(step, {})
    if parent.get("type") != "object":
        message = f"{quote(name)} needs a row above it for {quote('.'.join(parents))}, an object."
        report.error(at, "field", message)
        return
    if leaf in parent.setdefault("properties", {}):
        report.error(at, "field", f"The field {quote(name)} is listed twice. Keep one row.")
    parent["additionalProperties"] = False
    field = parent["properties"][leaf] = vocabulary.type_schema(bare(cells["type"]), at, report)
    if description := cells.get("description"):
        vocabulary.refuse_placeholder(description, at, report)
        field["description"] = description
    _set_default(name, field, cells.get("default", ""), at, report)
    if _required(bare(cells.get("required", "no")), at, report):
        parent.setdefault("required", []).append(leaf)
        if "default" in field:
            message = f"{quote(name)} is required, so its default is never used. Keep one of them."
            report.warning(at, "default", message)


def _required(text: str, at: Place, report: Report) -> bool:
    word = text.lower().replace("\ufe0f", "")
    if word not in vocabulary.REQUIRED:
        report.error(
            at,
            "required",
            f"Required must be yes or no (是 or 否), not {quote(text)}. For a field that is "
            "needed only sometimes, write no and check it in the code.",
        )
        return False
    if word not in ("yes", "no", "是", "否"):
        standard = ("否", "是") if word.isalpha() and not word.isascii() else ("no", "yes")
        vocabulary.warn_of_spelling(text, standard[vocabulary.REQUIRED[word]], at, report)
    return vocabulary.REQUIRED[word]


def _set_default(name: str, field: Schema, cell: str, at: Place, report: Report) -> None:
    text, kind = bare(cell), field.get("type")
    if text in ("", "—"):
        return
    # In backticks, `-` and `/` are the characters themselves.
    word = cell.lower() if kind == "string" and text != "null" else text.lower()
    if word in _NO_DEFAULT or text == "None" or (word == "none" and kind != "string"):
        vocabulary.warn_of_spelling(text, "—", at, report)
        return
    if kind == "string" and not text.startswith('"'):
        quoted = _QUOTED.fullmatch(text)
        field["default"] = text[1:-1] if quoted else text
    elif kind == "boolean" and word in vocabulary.BOOLEANS:
        field["default"] = vocabulary.BOOLEANS[word]
    else:
        try:
            [(field["default"], _)] = json_values(text)
        except ValueError:
            field["default"] = text
    check_default(name, field, at, report)
