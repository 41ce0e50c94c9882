"""Reads a contract that is written as the inputs, outputs, examples and errors of a manifest."""

from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.schema import Schema
from skill_operator.contract.yaml_tree import Node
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
    for code, node in named_entries(keys["errors"], "code", report) if "errors" in keys else ():
        texts = {key: each.text for key, each in node.entries.items()}
        meaning = texts.get("meaning") or texts.get("message") or texts.get("description", "")
        meaning = meaning if node.entries else node.text
        interface.add_error(code, meaning, texts.get("hint", ""), node.at, report)
    if (examples := keys.get("examples")) and examples.value:
        for node in examples.items or [examples]:
            _add_example(node, inputs, interface, report)
    return interface


def _add_example(node: Node, inputs: Schema, interface: Interface, report: Report) -> None:
    """An example is `{input, error}`, or just the input."""
    given, code = node.entries.get("input"), None
    if given is None or ("input" in inputs["properties"] and not isinstance(given.value, dict)):
        given = node
    elif "error" in node.entries and (code := node.entries["error"].text) not in interface.errors:
        message = f"The example names {quote(code)}, which `errors` lacks. Add it there."
        report.error(node.at, "example", message + suggestion(code or "", interface.errors))
    for key in node.entries if given is not node else ():
        if key.startswith(("output", "expect", "result")):
            message = (
                f"{quote(key)} is not compared: an example passes if it fits `outputs`. "
                "To expect a failure, write 'error: CODE'."
            )
            report.warning(node.entries[key].at, "unknown-key", message)
    interface.add_example(json_value(given, inputs), code, node.at, report)
