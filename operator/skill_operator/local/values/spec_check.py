"""Finds the settings that the API server would refuse in a Skill's spec.

The loader is more lenient than the CRD: it also takes `timeout_seconds`, or "4" for 4.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import jsonschema_rs
from pydantic.alias_generators import to_camel

from skill_operator.api.crds import skill_spec_schema
from skill_operator.contract.diagnostics import quote, suggestion

SettingPath = list[str | int]


@cache
def _spec_schema() -> dict[str, Any]:
    """Returns the CRD's schema, except that `source` is not required."""
    return {"properties": skill_spec_schema()["properties"]}


@cache
def _validator() -> jsonschema_rs.Validator:
    return jsonschema_rs.Draft4Validator(_spec_schema())


def refusals(
    settings: Mapping[str, Any], layers: Iterable[Mapping[str, Any]]
) -> Iterator[tuple[SettingPath, str]]:
    """Yields the path of each such setting, and a message.

    `layers` are what was merged into `settings`. They still have the keys whose values are null.
    """
    for layer in layers:
        yield from _unknown_keys(layer, _spec_schema(), [])
    for error in _validator().iter_errors(settings):
        path = list(error.instance_path)
        yield path, f"{_dotted(path)}: {error.message[:200]}."


def _unknown_keys(
    value: Any, schema: dict[str, Any], path: SettingPath
) -> Iterator[tuple[SettingPath, str]]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _unknown_keys(item, schema["items"], [*path, index])
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for key, each in value.items():
            if key in known:
                yield from _unknown_keys(each, known[key], [*path, key])
                continue
            fix = suggestion(to_camel(key), known) or f" Use one of {', '.join(known)}."
            yield [*path, key], f"{quote(_dotted([*path, key]))} is not a setting.{fix}"


def _dotted(path: SettingPath) -> str:
    return ".".join(map(str, path))
