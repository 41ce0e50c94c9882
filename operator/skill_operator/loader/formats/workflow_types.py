"""Checks a workflow's expressions, and each step's input against the contract that it calls.

The loader runs it with no contracts. It runs again wherever the other skills are known.
"""

from collections.abc import Callable, Iterator

from skill_operator.contract.composition.workflow import StepCall, Template
from skill_operator.contract.definition import Contract
from skill_operator.contract.diagnostics import quote, suggestion
from skill_operator.contract.expressions.inference import (
    BOOLEAN,
    UNTYPED_DIVISION,
    Types,
    kind_of,
    list_of,
    object_of,
)
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import OPEN, infer_template
from skill_operator.contract.schema.checker import Checker, Mismatch
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.loader.formats.workflow import sentence

ContractOf = Callable[[str], Contract | None]
"""Gives the contract of the skill that a reference names, if that is known."""
_Faults = Iterator[tuple[int, str]]


def type_errors(contract: Contract, contract_of: ContractOf) -> _Faults:
    """Yields each fault with its line."""
    assert contract.workflow
    # A contract that is not known yet may give a value its type.
    knows_all = all(contract_of(step.call.uses) for step in contract.workflow.steps)
    faults = _faults(contract, contract_of)
    return (fault for fault in faults if knows_all or UNTYPED_DIVISION not in fault[1])


def _faults(contract: Contract, contract_of: ContractOf) -> _Faults:
    assert contract.workflow
    outputs: dict[str, Schema] = {}
    for step in contract.workflow.steps:
        types = {"inputs": contract.input_schema or {}, "steps": object_of(outputs)}
        if step.condition:
            yield from _check(step.condition, types, BOOLEAN, "`if`")
        if step.for_each:
            faults = list(_check(step.for_each, types, {"type": "array"}, "`for_each`"))
            yield from faults
            items = {} if faults else infer_template(step.for_each.value, types).get("items", {})
            types |= {"item": items, "index": {"type": "integer"}}
        callee = contract_of(step.call.uses)
        yield from _check_call(step.call, types, callee)
        output = (callee.reply_schema if callee else None) or {}
        outputs[step.id] = list_of(output) if step.for_each else output
        if step.undo:
            types |= {"steps": object_of(outputs), "output": output}
            yield from _check_call(step.undo, types, contract_of(step.undo.uses))

    types = {"inputs": contract.input_schema or {}, "steps": object_of(outputs)}
    declared = (contract.output_schema or {}).get("properties", {})
    for name, template in contract.workflow.outputs.items():
        yield from _check(template, types, declared.get(name, {}), f"the output {quote(name)}")


def _check_call(call: StepCall, types: Types, callee: Contract | None) -> _Faults:
    schema = (callee.input_schema if callee else None) or {}
    fields = schema.get("properties", {})
    for name, template in call.input.items():
        if name not in fields and schema.get("additionalProperties") is False:
            hint = suggestion(name, fields) or f" It has {', '.join(fields)[:200] or 'none'}."
            yield template.line, f"{call.uses} has no input {quote(name)}.{hint}"
        elif callee and OPEN not in template.text:
            yield from _check_constant(template, name, callee)
        else:
            subject = f"the input {quote(name)} of {call.uses}"
            yield from _check(template, types, fields.get(name, {}), subject)
    for name in schema.get("required", ()):
        if name not in call.input:
            yield call.line, f"{call.uses} needs the input {quote(name)}. Add it to `with`."


def _check_constant(template: Template, name: str, callee: Contract) -> _Faults:
    try:
        Checker(callee).input({name: template.value})
    except Mismatch as mismatch:
        own = [each for each in mismatch.problems if each["field"].partition(".")[0] == name]
        if own:
            yield template.line, f"{callee.name} refuses this ({Mismatch(own)})."


def _check(template: Template, types: Types, wanted: Schema, subject: str) -> _Faults:
    try:
        _assign(infer_template(template.value, types), wanted, subject)
    except ExpressionError as error:
        yield template.line, sentence(error)


def _assign(given: Schema, wanted: Schema, subject: str) -> None:
    """Raises unless a value of the given type can have the wanted one."""
    kinds = kind_of(given), kind_of(wanted)
    if "" not in kinds and kinds[0] != kinds[1] and kinds != ("integer", "number"):
        cast = {"string": "string", "integer": "int", "number": "double"}.get(kinds[1])
        hint = f". Use {cast}()" if cast and kinds[0] not in ("array", "object") else ""
        raise ExpressionError(f"{subject} must be {kinds[1]}, and is {kinds[0]}{hint}")
    if "items" in given and "items" in wanted:
        _assign(given["items"], wanted["items"], f"each item in {subject}")
    fields, known = given.get("properties", {}), wanted.get("properties", {})
    for name, field in fields.items():
        if name not in known and wanted.get("additionalProperties") is False:
            raise ExpressionError(f"{subject} cannot have the field {quote(name)}")
        _assign(field, known.get(name, {}), f"{quote(name)} in {subject}")
    for name in wanted.get("required", ()):
        if name not in fields and given.get("additionalProperties") is False:
            raise ExpressionError(f"{subject} needs the field {quote(name)}")
