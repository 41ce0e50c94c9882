"""Finds the changes to a contract that would break a caller who holds the old one."""

import math
from collections.abc import Iterator

from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.names import major
from skill_operator.contract.schema import Schema, types_of


def breaking_changes(old: Contract, new: Contract) -> list[str]:
    if old.shape == Shape.INSTRUCTIONS:
        return []
    if old.shape != new.shape:
        return [f"the shape changed from {old.shape} to {new.shape}"]
    return [
        *_inputs(old.input_schema or {}, new.input_schema or {}, ""),
        *_outputs(old.output_schema or {}, new.output_schema or {}, ""),
    ]


def major_version_rose(old: Contract, new: Contract) -> bool:
    return major(new.version) > major(old.version)


def _inputs(old: Schema, new: Schema, path: str) -> Iterator[str]:
    """The ways in which `new` refuses a value that `old` accepts."""
    subject = f"input {path!r}" if path else "the input"
    if not _covers(new, old):
        yield f"{subject} changed from {_type_name(old)} to {_type_name(new)}"
        return
    yield from (f"{subject} {change}" for change in _narrowings(old, new))
    if "items" in new:
        yield from _inputs(old.get("items", {}), new["items"], path + "[]")

    before, after = old.get("properties", {}), new.get("properties", {})
    was_open, is_open = (each.get("additionalProperties") is not False for each in (old, new))
    for name in new.get("required", ()):
        if name not in old.get("required", ()):
            change = "now required" if name in before else "new and required"
            yield f"input {_join(path, name)!r} is {change}"
    for name in before:
        if name in after:
            yield from _inputs(before[name], after[name], _join(path, name))
        elif not is_open:
            yield f"input {_join(path, name)!r} was removed"
    if was_open and not is_open:
        yield f"{subject} no longer accepts other fields"
    elif was_open:
        for name in sorted(after.keys() - before.keys()):
            yield from _inputs({}, after[name], _join(path, name))


def _narrowings(old: Schema, new: Schema) -> Iterator[str]:
    if "enum" in new and "enum" not in old:
        yield "now accepts only a list of values"
    elif "enum" in new and (lost := [each for each in old["enum"] if each not in new["enum"]]):
        yield f"no longer accepts {', '.join(map(repr, lost))}"
    for key in ("pattern", "format", "uniqueItems"):
        if new.get(key) and new[key] != old.get(key):
            yield f"has a new {key}: {new[key]}"
    if "multipleOf" in new and ("multipleOf" not in old or old["multipleOf"] % new["multipleOf"]):
        yield f"must now be a multiple of {new['multipleOf']}"
    for sign, word, floor, keys in (
        (1, "minimum", -math.inf, ("minimum", "exclusiveMinimum")),
        (-1, "maximum", -math.inf, ("maximum", "exclusiveMaximum")),
        (1, "minimum length", 0, ("minLength",)),
        (-1, "maximum length", -math.inf, ("maxLength",)),
        (1, "minimum of items", 0, ("minItems",)),
        (-1, "maximum of items", -math.inf, ("maxItems",)),
    ):
        was, now = (
            max([(floor, False)] + [(sign * s[k], "exclusive" in k) for k in keys if k in s])
            for s in (old, new)
        )
        if now > was:
            yield f"has a tighter {word}: {sign * now[0]}"


def _outputs(old: Schema, new: Schema, path: str) -> Iterator[str]:
    """The ways in which `new` drops or retypes what `old` promised."""
    # A null or an empty list in an output example says nothing of the type.
    if types_of(new) and not _covers(old, new):
        subject = f"output {path!r}" if path else "the output"
        yield f"{subject} changed from {_type_name(old)} to {_type_name(new)}"
        return
    if "items" in old and "items" in new:
        yield from _outputs(old["items"], new["items"], path + "[]")
    if path and "properties" not in new:
        return
    for name, field in old.get("properties", {}).items():
        if name not in new.get("properties", {}):
            yield f"output {_join(path, name)!r} was removed"
            continue
        if name in old.get("required", ()) and name not in new.get("required", ()):
            yield f"output {_join(path, name)!r} may now be absent"
        yield from _outputs(field, new["properties"][name], _join(path, name))


def _covers(wide: Schema, narrow: Schema) -> bool:
    admitted = types_of(wide) | ({"integer"} if "number" in types_of(wide) else set())
    return not admitted or (types_of(narrow) or {"any"}) <= admitted


def _type_name(schema: Schema) -> str:
    return " or ".join(sorted(types_of(schema), key=lambda name: (name == "null", name))) or "any"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
