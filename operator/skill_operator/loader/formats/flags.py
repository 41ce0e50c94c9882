"""Reads the `flag` of each input, which makes a command-line program a typed skill."""

import re

from skill_operator.contract.definition import Flag
from skill_operator.contract.diagnostics import Report, quote
from skill_operator.contract.schema.json_schema import Schema, types_of
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats.scripts import script_interface
from skill_operator.loader.interface import Interface

RESERVED = ("stdin", "files")
"""The inputs that a skill with flags shares with a script skill."""

_FLAG = r"--?[^\W\d][\w.-]*|--\d[\w.-]*"
_SCALARS = {"string", "integer", "number"}


def read(nodes: dict[str, Node], inputs: Schema, interface: Interface, report: Report) -> None:
    """Adds each input's flag to the interface, and the inputs and reply of a script call."""
    interface.flags = []
    for name, schema in inputs["properties"].items():
        node = nodes[name]
        try:
            flag = _flag(name, node, schema)
            if flag.style == "subcommand" and any(f.style == "spread" for f in interface.flags):
                raise ValueError("would be taken for a value of the spread flag before it")
        except ValueError as error:
            at = node.entries.get("flag", node).at
            report.error(at, "flag", f"The input {quote(name)} {error}.")
            continue
        required = name in inputs.get("required", ())
        interface.flags.append(flag.model_copy(update={"required": required}))
    script = script_interface([])
    shared = (script.input_schema or {})["properties"]
    inputs["properties"] |= {name: shared[name] for name in RESERVED}
    interface.output_schema = script.output_schema


def _flag(name: str, node: Node, schema: Schema) -> Flag:
    """Reads one input's flag. Raises ValueError with the rest of "The input NAME ..."."""
    text, style = node.child("flag").text, node.child("style").text
    kind = next(iter(types_of(schema) - {"null"}), None)
    item = schema.get("items", {}).get("type") if kind == "array" else kind
    if name in RESERVED:
        raise ValueError("is built into a skill with flags. Rename it; its flag can stay")
    if not text:
        raise ValueError("has no flag, though others do. Add 'flag: --NAME' or 'flag: positional'")
    if kind == "boolean" and not style:
        if not (match := re.fullmatch(rf"({_FLAG})(?:/({_FLAG}))?", text)):
            raise ValueError("is a boolean. Give it a flag such as --color or --color/--no-color")
        return Flag(input=name, style="switch", flag=match[1], negation=match[2] or "")
    if kind != "boolean" and str(item) not in _SCALARS:
        raise ValueError("cannot be a flag. Use a string, a number, a boolean or a simple array")
    if text == "positional" and not style:
        return Flag(input=name, style="positional")
    if text == "subcommand" and not style:
        words = schema.get("enum")
        if kind != "string" or words is None or any(str(word).startswith("-") for word in words):
            raise ValueError("is a subcommand, so list its words, as in 'values: [add, remove]'")
        return Flag(input=name, style="subcommand")
    if not style or (style, kind) in (("spread", "array"), ("count", "integer")):
        if not re.fullmatch(_FLAG, text):
            raise ValueError(f"has the flag {quote(text)}. Use --NAME, positional or subcommand")
        return Flag.model_validate({"input": name, "style": style or "value", "flag": text})
    raise ValueError(f"has the style {quote(style)}. Use spread for an array, count for an integer")
