"""Reads and merges values as Helm and the repository's chart do. A test compares it with Helm."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from skill_operator.contract.yaml_tree import Node

Tree = dict[str, Any]

_LETTERS = {"y": True, "Y": True, "n": False, "N": False}
_OCTAL = re.compile(r"[-+]?0o?[0-7]{1,20}")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,20}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")


def values_in(node: Node) -> Any:
    """Returns the data that Helm reads in a tree. Raises TextError."""
    return _with_helms_scalars(node).as_json()


def _with_helms_scalars(node: Node) -> Node:
    """Types the bare words that Helm reads unlike PyYAML: `n` is false, and `1:30` is text."""
    value = node.value
    if isinstance(value, dict):
        return replace(node, value={key: _with_helms_scalars(each) for key, each in value.items()})
    if isinstance(value, list):
        return replace(node, value=list(map(_with_helms_scalars, value)))
    if not isinstance(value, str) or node.quoted or node.tag:
        return node
    if value in _LETTERS:
        return replace(node, value=_LETTERS[value])
    if _OCTAL.fullmatch(value):
        return replace(node, value=int(value, 8))
    if _DECIMAL.fullmatch(value):
        number = float(value)
        return replace(node, value=int(number) if number.is_integer() else number)
    return replace(node, quoted=":" in value or value in ("=", "<<"))


def merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> Tree:
    """Merges mappings key by key. Any other value in `top` wins whole, even a list or a null."""
    result = dict(base)
    for key, value in top.items():
        below = result.get(key)
        both_mappings = isinstance(value, dict) and isinstance(below, dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def without_nulls(value: Any) -> Any:
    """Drops the entries that are null, which stand for settings that are not made."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each) for each in value]
    return value
