"""Turns the input table of a Markdown contract into a JSON Schema."""

import re

from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.limits import MAX_DEPTH, MAX_FIELDS
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.loader.formats import vocabulary
from skill_operator.loader.formats.markdown import Row, bare
from skill_operator.loader.formats.strict_json import one_json_value
from skill_operator.loader.interface import check_default

_ORDER = ["field", "type", "required", "default", "description"]
_NO_DEFAULT = {"-", "--", "–", "——", "/", "n/a", "无", "null"}
_QUOTED = re.compile(r"'(.*)'|“(.*)”|‘(.*)’")


def input_schema(tables: list[tuple[Row, list[str | None], list[Row]]], report: Report) -> Schema:
    """Builds the schema.

    Each table comes as its header, the meaning of each column, and its rows.
    """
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
    known = [column for column in columns if column]
    fix = "Use the columns Field, Type, Required, Default, Description."
    if "required" not in known:
        report.error(header.at, "columns", f"The table has no Required column. {fix}")
    elif any(known.count(column) > 1 for column in known if column != "description"):
        report.error(header.at, "columns", f"Two columns mean the same. {fix}")
    elif known != sorted(known, key=_ORDER.index):
        report.warning(header.at, "spelling", f"The columns were read by name. {fix}")
    for cell, column in zip(header.cells, columns, strict=True):
        if not column:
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
    field = vocabulary.type_schema(bare(cells["type"]), at, report)
    parent["properties"][leaf] = field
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
    word = text.lower().replace("\ufe0f", "")  # This selector often follows an emoji such as ✔.
    if word not in vocabulary.REQUIRED:
        report.error(
            at,
            "required",
            f"Required must be yes or no (是 or 否), not {quote(text)}. For a field that is "
            "needed only sometimes, write no and check it in the code.",
        )
        return False
    required = vocabulary.REQUIRED[word]
    if word not in ("yes", "no", "是", "否"):
        yes, no = ("是", "否") if word.isalpha() and not word.isascii() else ("yes", "no")
        vocabulary.warn_of_spelling(text, yes if required else no, at, report)
    return required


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
            field["default"] = one_json_value(text)
        except ValueError:
            field["default"] = text
    check_default(name, field, at, report)
