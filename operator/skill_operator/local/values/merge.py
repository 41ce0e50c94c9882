"""Merges values as Helm and the chart of a skills repository do. A test compares it with Helm."""

from collections.abc import Mapping
from typing import Any

Tree = dict[str, Any]


def merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> Tree:
    """Merges mappings key by key. Any other value in `top` wins whole, even a list or a null."""
    result = dict(base)
    for key, value in top.items():
        below = result.get(key)
        both_mappings = isinstance(value, dict) and isinstance(below, dict)
        result[key] = merged(result[key], value) if both_mappings else value
    return result


def coalesced(chart: Mapping[str, Any], given: Mapping[str, Any]) -> Tree:
    """Lays the files given with --values over values.yaml. A null removes a key of values.yaml."""
    result = dict(given)
    for key, value in chart.items():
        if key not in given:
            result[key] = value
        elif given[key] is None:
            del result[key]
        elif isinstance(given[key], dict) and isinstance(value, dict):
            result[key] = coalesced(value, given[key])
    return result


def without_nulls(value: Any) -> Any:
    """Drops the entries that are null, as the API server does in a Skill's spec."""
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [without_nulls(each) for each in value]
    return value
