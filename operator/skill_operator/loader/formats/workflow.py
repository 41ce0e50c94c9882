"""Reads the steps of a workflow.yaml, and the values of its outputs."""

import re
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_snake

from skill_operator.contract import exact_json
from skill_operator.contract.composition.settings import reference
from skill_operator.contract.composition.workflow import (
    MAX_PARALLEL,
    MAX_RETRIES,
    MAX_STEPS,
    Step,
    StepCall,
    Template,
    Workflow,
)
from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import is_template, paths_in
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats import manifest
from skill_operator.loader.formats.manifest_fields import json_value, named_entries
from skill_operator.loader.interface import Interface

_CALL_KEYS = {"uses", "with", "retries", "allowed_exit_codes"}
_STEP_KEYS = {"id", "description", "if", "needs", "for_each", "max_parallel", "undo", *_CALL_KEYS}
_SPELLINGS = {"retry": "retries", "foreach": "for_each", "name": "description"}
_NEEDS_DOLLAR = 'Write an expression with a $, as in "${{ inputs.sku }}".'
_WITHOUT_DOLLAR = re.compile(r"(?<!\$)\{\{ *(inputs|steps|item|index|output)\b")
_FORM = "a list such as [{id: stock, uses: check-stock-v1, with: {sku: A1}}]"


def read(keys: dict[str, Node], start: Place, report: Report) -> tuple[Interface, Workflow]:
    outputs = keys.get("outputs", Node([], start))
    interface = manifest.read(keys | {"outputs": _without_values(outputs)}, report)
    if interface.flags:
        report.error(keys["inputs"].at, "flag", "A workflow has no command line. Remove `flag`.")
    reader = _StepReader(keys.get("steps", Node(None, start)), report)
    steps = reader.steps()
    values = {}
    schemas = (interface.output_schema or {}).get("properties", {})
    for name, field in named_entries(outputs, "name", Report()):
        if "value" in field.entries:
            values[name] = reader.template(field.entries["value"], set(), schemas.get(name, {}))
        else:
            fix = 'Add one, such as value: "${{ steps.ID.FIELD }}".'
            report.error(field.at, "step", f"The output {quote(name)} has no value. {fix}")
    return interface, Workflow(steps=steps, outputs=values)


def _without_values(outputs: Node) -> Node:
    def bare(field: Node) -> Node:
        entries = {key: each for key, each in field.entries.items() if key != "value"}
        return replace(field, value=entries) if field.entries else field

    if outputs.entries:
        return replace(outputs, value={name: bare(each) for name, each in outputs.entries.items()})
    return replace(outputs, value=list(map(bare, outputs.items))) if outputs.items else outputs


class _StepReader:
    def __init__(self, steps: Node, report: Report) -> None:
        self._report = report
        self._nodes: dict[str, Node] = {}
        if not (steps.items or steps.entries):
            self._error(steps, f"A workflow needs `steps`: {_FORM}.")
        for id, node in named_entries(steps, "id", report):
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,39}", id):
                rule = "up to 40 letters, digits and '_', so that an expression can name it"
                self._error(node, f"{quote(id)} cannot be a step's id. Use {rule}.")
            elif id in self._nodes:
                self._error(node, f"Two steps have the id {id}. Rename one.")
            elif len(self._nodes) == MAX_STEPS:
                message = f"There are over {MAX_STEPS} steps. Move some into another workflow."
                report.error(node.at, "limit", message)
                break
            else:
                self._nodes[id] = node

    def _error(self, node: Node, message: str) -> None:
        self._report.error(node.at, "step", message)

    def steps(self) -> list[Step]:
        waiting = [self._step(id, node) for id, node in self._nodes.items()]
        ordered: dict[str, Step] = {}
        while ready := next((s for s in waiting if ordered.keys() >= set(s.after)), None):
            ordered[ready.id] = ready
            waiting.remove(ready)
        if waiting:
            ids = ", ".join(step.id for step in waiting)
            message = f"These steps wait for each other, so none can start: {ids}."
            self._error(self._nodes[waiting[0].id], message)
        return list(ordered.values())

    def _step(self, id: str, node: Node) -> Step:
        keys, after = self._keys(node, _STEP_KEYS), set[str]()
        fields: dict[str, Any] = {"call": self._call(node, keys, after)}
        for key, name in (("if", "condition"), ("for_each", "for_each")):
            if key in keys:
                fields[name] = self.template(_as_expression(keys[key]), after)
        if needs := keys.get("needs"):
            for each in _one_or_many(needs):
                self._refer(each.text, each, after)
        if "max_parallel" in keys:
            fields["max_parallel"] = self._count(keys["max_parallel"], 1, MAX_PARALLEL)
        if undo := keys.get("undo"):
            read = set[str]()
            fields["undo"] = self._call(undo, self._keys(undo, _CALL_KEYS), read)
            if id in read and "for_each" in keys:
                self._error(undo, f"Each item is undone by itself. For steps.{id}, write output.")
            after |= read - {id}
        return Step(id=id, after=sorted(after), **fields)

    def _keys(self, node: Node, known: set[str]) -> dict[str, Node]:
        keys = {}
        for written, each in node.entries.items():
            key = to_snake(written.replace("-", "_"))
            key = _SPELLINGS.get(key, key)
            if key in keys:
                self._error(each, f"The step has {key} twice. Keep one.")
            elif key in known:
                keys[key] = each
            else:
                hint = suggestion(key, known) or f" It may have {', '.join(sorted(known))}."
                self._error(each, f"{quote(written)} is no part of a step.{hint}")
        return keys

    def _call(self, node: Node, keys: dict[str, Node], after: set[str]) -> StepCall:
        uses, given = keys.get("uses", Node(None, node.at)), keys.get("with", Node(None, node.at))
        name = "unknown"
        try:
            name = str(reference(uses.text))
        except ValueError as error:
            self._error(uses, f"{error}." if uses.text else "Name a skill here, with `uses: NAME`.")
        if given.value and not given.entries:
            self._error(given, "`with` must be a mapping of the skill's inputs to their values.")
        codes = keys.get("allowed_exit_codes", Node([], node.at))
        return StepCall(
            uses=name,
            line=uses.at.line,
            input={field: self.template(each, after) for field, each in given.entries.items()},
            retries=self._count(keys["retries"], 0, MAX_RETRIES) if "retries" in keys else 0,
            allowed_exit_codes=[self._count(each, 0, 255) for each in _one_or_many(codes)],
        )

    def template(self, node: Node, after: set[str], schema: Schema | None = None) -> Template:
        """Reads a value with expressions in it, and adds the steps that they read to `after`."""
        value, read = json_value(node, schema or {}, exact=True), set[str]()
        self._check_spelling(node)
        try:
            for root, *fields in paths_in(value):
                if root == "steps" and not fields:
                    raise ExpressionError("name one step, as in steps.ID")
                if root == "steps":
                    self._refer(fields[0], node, read)
        except ExpressionError as error:
            self._report.error(node.at, "expression", sentence(error))
            value = None
        after |= read
        text = exact_json.dumps(value).decode()
        return Template(text=text, line=node.at.line, steps_read=sorted(read))

    def _check_spelling(self, node: Node) -> None:
        """Finds what was meant as an expression, and would be read as something else."""
        if node.tag and node.tag.startswith("!"):
            self._error(node, 'YAML takes a leading ! for a tag. Quote it: "${{ !inputs.ok }}".')
        elif node.has_complex_key:
            self._error(node, _NEEDS_DOLLAR)
        elif isinstance(node.value, str) and _WITHOUT_DOLLAR.search(node.value):
            self._report.warning(node.at, "expression", f"This is plain text. {_NEEDS_DOLLAR}")
        for each in (*node.items, *node.entries.values()):
            self._check_spelling(each)

    def _refer(self, id: str, node: Node, after: set[str]) -> None:
        if id in self._nodes:
            after.add(id)
        else:
            self._error(node, f"There is no step {quote(id)}.{suggestion(id, self._nodes)}")

    def _count(self, node: Node, least: int, most: int) -> int:
        if re.fullmatch("[0-9]{1,9}", node.text) and least <= int(node.text) <= most:
            return int(node.text)
        self._error(node, f"Expected a number from {least} to {most}, not {quote(node.text)}.")
        return least


def _one_or_many(node: Node) -> list[Node]:
    return node.items if isinstance(node.value, list) else [node]


def _as_expression(node: Node) -> Node:
    """Adds the braces to `if` or `for_each`, where plain text could have no other meaning."""
    if isinstance(node.value, str) and not is_template(node.value):
        return replace(node, value=f"${{{{ {node.value} }}}}")
    return node


def sentence(error: Exception) -> str:
    text = str(error)
    return text[0].upper() + text[1:] + ("" if text.endswith("?") else ".")
