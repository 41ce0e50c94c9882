"""Finds the changes to a contract that would break a caller who holds the old one."""

import math
from collections.abc import Iterator

from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.names import major
from skill_operator.contract.schema.json_schema import Schema, types_of

# Each bound as (its name, its sign, its value when absent, its keywords). With the sign applied, a
# higher value is always the tighter one.
_BOUNDS = (
    ("minimum", 1, -math.inf, ("minimum", "exclusiveMinimum")),
    ("maximum", -1, math.inf, ("maximum", "exclusiveMaximum")),
    ("minimum length", 1, 0, ("minLength",)),
    ("maximum length", -1, math.inf, ("maxLength",)),
    ("minimum of items", 1, 0, ("minItems",)),
    ("maximum of items", -1, math.inf, ("maxItems",)),
)


def breaking_changes(old: Contract, new: Contract) -> list[str]:
    """Returns a phrase for each change that could break a caller of `old`."""
    if old.shape == Shape.INSTRUCTIONS:
        return []
    if old.shape == Shape.SCRIPT and new.shape != Shape.TYPED:
        # Only the scripts count. Taking `shell` away must always work, and a library did nothing.
        kept = {*new.scripts, *new.libraries}
        lost = [path for path in old.scripts if path not in kept]
        if not lost:
            return []
        if new.shape == Shape.SCRIPT:
            return [f"input 'script' no longer accepts {', '.join(map(repr, lost))}"]
    if old.shape != new.shape:
        return [f"the shape changed from {old.shape} to {new.shape}"]
    return [
        *_inputs(old.input_schema or {}, new.input_schema or {}, ""),
        *_outputs(old.output_schema or {}, new.output_schema or {}, ""),
    ]


def major_version_rose(old: Contract, new: Contract) -> bool:
    return major(new.version) > major(old.version)


def _inputs(old: Schema, new: Schema, path: str) -> Iterator[str]:
    """Yields each way in which `new` refuses a value that `old` accepts."""
    subject = f"input {path!r}" if path else "the input"
    if not _covers(new, old):
        yield f"{subject} changed from {_type_name(old)} to {_type_name(new)}"
        return
    yield from (f"{subject} {change}" for change in _narrowings(old, new))
    if "items" in new:
        yield from _inputs(old.get("items", {}), new["items"], path + "[]")

    before, after = old.get("properties", {}), new.get("properties", {})
    was_open = old.get("additionalProperties") is not False
    is_open = new.get("additionalProperties") is not False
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
    """Yields each constraint that `new` adds or tightens."""
    if "enum" in new and "enum" not in old:
        yield "now accepts only a list of values"
    elif "enum" in new and (lost := [each for each in old["enum"] if each not in new["enum"]]):
        yield f"no longer accepts {', '.join(map(repr, lost))}"
    for key in ("pattern", "format", "uniqueItems"):
        if new.get(key) and new[key] != old.get(key):
            yield f"has a new {key}: {new[key]}"
    if "multipleOf" in new and ("multipleOf" not in old or old["multipleOf"] % new["multipleOf"]):
        yield f"must now be a multiple of {new['multipleOf']}"
    for name, sign, absent, keywords in _BOUNDS:
        was = _tightness(old, sign, absent, keywords)
        now = _tightness(new, sign, absent, keywords)
        if now > was:
            yield f"has a tighter {name}: {sign * now[0]}"


def _tightness(
    schema: Schema, sign: int, absent: float, keywords: tuple[str, ...]
) -> tuple[float, bool]:
    """Ranks a bound by its signed value. At the same value, an exclusive bound is the tighter."""
    stated = [(sign * schema[key], "exclusive" in key) for key in keywords if key in schema]
    return max([(sign * absent, False), *stated])


def _outputs(old: Schema, new: Schema, path: str) -> Iterator[str]:
    """Yields each way in which `new` drops or retypes what `old` promised."""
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
    """Tells whether `wide` admits every type that `narrow` does."""
    admitted, needed = types_of(wide), types_of(narrow)
    if not admitted:
        return True
    if "number" in admitted:
        admitted.add("integer")
    return bool(needed) and needed <= admitted


def _type_name(schema: Schema) -> str:
    return " or ".join(sorted(types_of(schema), key=lambda name: (name == "null", name))) or "any"


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
