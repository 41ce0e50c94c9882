"""Reads a contract that is written as the inputs, outputs, examples and errors of a manifest."""

from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader import mocks
from skill_operator.loader.formats import flags
from skill_operator.loader.formats.manifest_fields import (
    FLAG_KEYS,
    SchemaBuilder,
    json_value,
    named_entries,
)
from skill_operator.loader.interface import Interface

KEYS = ("inputs", "outputs", "examples", "errors")


def read(keys: dict[str, Node], report: Report) -> Interface:
    inputs: Schema = {"type": "object", "properties": {}, "additionalProperties": False}
    outputs: Schema | None = None
    fields = SchemaBuilder(report, closed=True)
    if "inputs" in keys:
        inputs |= fields.root(keys["inputs"])
    if "outputs" in keys:
        outputs = SchemaBuilder(report, closed=False).root(keys["outputs"])
    interface = Interface(inputs, outputs)
    if any(FLAG_KEYS & node.entries.keys() for node in fields.top.values()):
        flags.read(fields.top, inputs, interface, report)
        if "outputs" in keys:
            message = "A skill with flags returns exit_code, stdout, stderr and files."
            report.error(keys["outputs"].at, "flag", message + " Remove `outputs`.")
    if "errors" in keys:
        for code, node in named_entries(keys["errors"], "code", report):
            interface.add_error(code, _meaning(node), node.child("hint").text, node.at, report)
    if (examples := keys.get("examples")) and examples.value:
        for node in examples.items or [examples]:
            _add_example(node, inputs, interface, report)
    return interface


def _meaning(error: Node) -> str:
    """Returns an error code's meaning, which is either its whole value or one of its keys."""
    if not error.entries:
        return error.text
    texts = (error.child(key).text for key in ("meaning", "message", "description"))
    return next(filter(None, texts), "")


def _add_example(node: Node, inputs: Schema, interface: Interface, report: Report) -> None:
    """Adds an example, which is written as `{input, error, mocks}` or as the input alone."""
    given = node.entries.get("input")
    # If the contract has a field called `input`, that key may be the field.
    if given is None or ("input" in inputs["properties"] and not isinstance(given.value, dict)):
        interface.add_example(json_value(node, inputs), None, node.at, report)
        return
    code = node.entries["error"].text if "error" in node.entries else None
    if code is not None and code not in interface.errors:
        message = f"The example names {quote(code)}, which `errors` lacks. Add it there."
        report.error(node.at, "example", message + suggestion(code, interface.errors))
    for key, each in node.entries.items():
        if key.startswith(("output", "expect", "result")):
            message = (
                f"{quote(key)} is not compared: an example passes if it fits `outputs`. "
                "To expect a failure, write 'error: CODE'."
            )
            report.warning(each.at, "unknown-key", message)
    canned = mocks.read(node.entries, report)
    interface.add_example(json_value(given, inputs), code, node.at, report, canned)
