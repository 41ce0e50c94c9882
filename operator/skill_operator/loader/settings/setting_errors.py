"""Validates settings, and turns pydantic's errors into diagnostics with a line and a fix."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic.alias_generators import to_camel, to_snake
from pydantic_core import ErrorDetails

from skill_operator.contract.base_model import Model
from skill_operator.contract.diagnostics import Report, quote, suggestion
from skill_operator.contract.settings import (
    MAX_CONCURRENCY,
    Live,
    Settings,
)
from skill_operator.contract.yaml_tree import Node

SettingPath = tuple[str, ...]
_M = TypeVar("_M", bound=Model)


def _models_in(annotation: Any) -> Iterator[type[Model]]:
    """Yields every model that can be reached from a type, through its arguments and fields."""
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
        inner = [field.annotation for field in annotation.model_fields.values()]
    else:
        inner = list(get_args(annotation))
    for each in inner:
        yield from _models_in(each)


_MODELS = {model.__name__: model for model in _models_in(Live | Settings)}
_NESTED_KEYS = {name for model in _MODELS.values() for name in model.model_fields}


def validate(model: type[_M], values: dict[str, Any], tree: Node, report: Report) -> _M | None:
    """Returns the values as a model, or None after reporting each fault at its place in `tree`."""
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors()
    # A union fails once for each of its branches. The last error at a path says the most.
    faults: dict[SettingPath, tuple[Node, ErrorDetails]] = {}
    for error in errors:
        node, path = find_setting(tree, error["loc"])
        faults[path] = node, error
    parents = {path[:depth] for path in faults for depth in range(1, len(path))}
    for path, (node, error) in faults.items():
        # For a list with a faulty item, it does not help to say that the list is no boolean.
        if not (path in parents and error["type"].startswith("bool")):
            report.error(node.at, "setting", _message(node, path, error))
    return None


def _message(node: Node, path: SettingPath, error: ErrorDetails) -> str:
    in_spec = node.at.file == "spec"
    name = ".".join(to_camel(step) if in_spec and step in _NESTED_KEYS else step for step in path)
    if error["type"] == "extra_forbidden":
        hint = suggestion(path[-1], _NESTED_KEYS - {path[-1]}) or " Remove it."
        return f"{quote(name)} is not a setting.{hint}"
    if error["type"] == "missing":
        return f"{name} lacks {to_snake(str(error['loc'][-1]))!r}. Add it."
    if error["type"] == "value_error":
        return f"{name or 'settings'}: {error['msg'].removeprefix('Value error, ')[:200]}."
    return f"{name} cannot be {quote(node.text)}. {_expected(path, error)}."


def _expected(path: SettingPath, error: ErrorDetails) -> str:
    """Says which form a setting should have."""
    forms = {
        "timeout_seconds": "Use seconds, or a duration such as 30s or 5m, up to 7 days",
        "concurrency": f"Use false, or a number from 1 to {MAX_CONCURRENCY}",
        "network": "Use true, false, or a list such as [{host: example.org}, {cidr: 10.0.0.0/8}]",
        "credential": "Use a mapping such as {secret: weather, key: token, env: WEATHER_KEY}",
        "cidr": "Use a range that begins at its first address, such as 10.0.0.0/8",
        "header": "Use the header's name alone, such as X-Api-Key",
        "ports": "Use a list of numbers from 1 to 65535",
        "methods": "Use a list such as [GET, POST]",
        "paths": "Use a list such as [/v1/*], each of up to 200 characters",
        "scope": "Use private, public or a team's name",
        "secrets": "Use a list of entries such as {name: api-login, env: {VARIABLE: key}}",
        "env": "Use NAME: value, with only letters, digits and '_' in a name",
    }
    for step in reversed(path):
        if step in forms:
            return forms[step]
    if error["type"] == "model_type":
        model = _MODELS[error["ctx"]["class_name"]]
        return f"Use a mapping with the keys {', '.join(model.model_fields)}"
    return str(error["msg"]).replace("Input should", "It should")


def find_setting(node: Node, loc: Iterable[str | int]) -> tuple[Node, SettingPath]:
    """Returns the deepest node at a pydantic error's location, and the path to it.

    Steps that name no node are skipped, since a location also names the branches of unions.
    """
    path: list[str] = []
    for step in loc:
        if isinstance(step, int):
            key = str(step)
            child = node.items[step] if step < len(node.items) else None
        else:
            key = step if step in node.entries else to_snake(step)
            child = node.entries.get(key)
        if child:
            node = child
            path.append(key)
    return node, tuple(path)
