"""Merges the settings of a skill's files and its `Skill.spec` into their canonical form."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_snake

from skill_operator.contract.base_model import Model
from skill_operator.contract.definition import Shape
from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.permissions import Permissions
from skill_operator.contract.settings import (
    SCRIPT_TIMEOUT_SECONDS,
    TYPED_MIN_PODS,
    Live,
    Settings,
)
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats.vocabulary import BOOLEANS
from skill_operator.loader.setting_errors import SettingPath, find_setting, validate

LIVE_KEYS = frozenset(Live.model_fields)
_SHORTHANDS: dict[str, SettingPath] = {
    key: ("permissions", key) for key in Permissions.model_fields
}
_SHORTHANDS["timeout"] = ("timeout_seconds",)
SETTING_KEYS = LIVE_KEYS | Settings.model_fields.keys() | _SHORTHANDS.keys()

_SHARED_WITH_OTHER_TOOLS = {
    "isolation",
    "scope",
    "tags",
    "mode",
    "dependencies",
    "image",
    "env",
    "entrypoint",
    "permissions",
}
_SHARED_WITH_OTHER_TOOLS |= Permissions.model_fields.keys() - {"allowed_paths"}
"""Keys that other tools use too. None is a limit, so ignoring one grants nothing."""
_FREE_FORM = {("env",), ("resources", "requests"), ("resources", "limits")}


@dataclass(frozen=True)
class Configuration:
    settings: Settings | None
    live: Live | None
    tree: Node

    def place(self, *path: str | int) -> Place:
        return find_setting(self.tree, path)[0].at


def configure(
    files: Iterable[dict[str, Node]],
    overrides: Mapping[str, Any],
    shape: Shape,
    start: Place,
    report: Report,
) -> Configuration:
    tree = Node({}, start)
    conflicts: set[str] = set()
    for keys in files:
        for key, node in keys.items():
            if key in SETTING_KEYS and (setting := _setting(key, node, shape, report)):
                tree = _merge(tree, setting, (), conflicts, report)
    tree = _merge(tree, _canonical(Node.of(overrides, Place("spec")), ()), (), None, report)

    values = tree.as_written()
    if shape == Shape.SCRIPT:
        values.setdefault("timeout_seconds", SCRIPT_TIMEOUT_SECONDS)
    live_values = {key: values.pop(key) for key in LIVE_KEYS & values.keys()}
    if isinstance(scaling := live_values.setdefault("scaling", {}), dict):
        scaling.setdefault("min", TYPED_MIN_PODS if shape == Shape.TYPED else 0)
    live = validate(Live, live_values, tree, report)
    settings = validate(Settings, values, tree, report)
    return Configuration(settings, None if conflicts & LIVE_KEYS else live, tree)


def _setting(key: str, node: Node, shape: Shape, report: Report) -> Node | None:
    """One key of a file as a tree of settings, or None if it is not meant for us."""
    if node.value is None and key in _SHARED_WITH_OTHER_TOOLS:
        return None
    setting = _canonical(_nest(_SHORTHANDS.get(key, (key,)), node), ())
    if key == "dependencies" and not isinstance(node.value, dict):
        fix = "To install packages, write 'dependencies: {python: [...]}'."
    elif shape == Shape.TYPED or (
        key == "permissions" and node.entries.keys() & _SHORTHANDS.keys()
    ):
        return setting
    elif key == "scope" and not re.fullmatch(r"(?i:private|public)\.?|team-.+", node.text):
        fix = "The skill stays private. Use public or team-NAME, or set scope in the Skill's spec."
    elif key == "entrypoint":
        fix = "Only a skill with a contract has an entrypoint."
    elif (
        (key in _SHARED_WITH_OTHER_TOOLS and _validated(setting) is None)
        or (key == "image" and node.text.endswith((".png", ".jpg", ".jpeg", ".svg", ".webp")))
        or (key == "resources" and isinstance(node.value, list))
    ):
        fix = "It grants and installs nothing. If it is meant as a setting, correct its form."
    else:
        return setting
    report.warning(node.at, "foreign-key", f"{key}: {quote(node.text)} is ignored. {fix}")
    return None


def _nest(path: SettingPath, node: Node) -> Node:
    return Node({path[0]: _nest(path[1:], node)}, node.at) if path else node


def _canonical(node: Node, path: SettingPath) -> Node:
    """Keys in snake_case, and the short forms that files allow spelled out."""
    entries, items = node.entries, node.items
    if path == ("permissions", "network") and entries.keys() == {"enabled"}:
        return entries["enabled"]
    if path == ("permissions", "filesystem") and items:
        pairs = [pair for item in items for pair in _flags(item).items()]
        return replace(node, value=dict(pairs)) if len(dict(pairs)) == len(pairs) else node
    if path == ("concurrency",) and node.text.lower() in BOOLEANS:
        default = Settings.model_fields["concurrency"].default
        return replace(node, value=default if BOOLEANS[node.text.lower()] else False)
    if path == ("scope",) and (word := node.text.lower().rstrip(".")) in ("private", "public"):
        return replace(node, value=word)
    if path == ("tags",) and isinstance(node.value, str):
        tags = filter(None, map(str.strip, re.split("[,，]", node.value)))
        return replace(node, value=[Node(tag, node.at) for tag in tags])
    if not entries or path in _FREE_FORM:
        return node
    canonical = {}
    for typed, each in entries.items():
        # A second spelling of a key stays as typed, and is refused as unknown.
        key = typed if to_snake(typed) in entries else to_snake(typed)
        if each.value is not None or path != ("dependencies",):
            canonical[key] = _canonical(each, (*path, key))
    return replace(node, value=canonical)


def _flags(item: Node) -> dict[str, Node]:
    return item.entries or {item.text: Node(True, item.at)}


def _merge(
    base: Node, top: Node, path: SettingPath, conflicts: set[str] | None, report: Report
) -> Node:
    """`top` wins. Where `conflicts` is given, the two must also agree."""
    if isinstance(base.value, dict) and isinstance(top.value, dict):
        merged = dict(base.value)
        for key, node in top.value.items():
            if key in merged:
                node = _merge(merged[key], node, (*path, key), conflicts, report)
            merged[key] = node
        return Node(merged, top.at if path else base.at)
    if conflicts is not None and base.as_written() != top.as_written():
        first, second = (_validated(_nest(path, node)) for node in (base, top))
        if first is None or first != second:
            conflicts.add(path[0])
            report_disagreement(".".join(path), base, top, report)
    return top


def report_disagreement(key: str, first: Node, second: Node, report: Report) -> None:
    report.error(
        second.at,
        "disagreement",
        f"{key} is {quote(second.text)} here, but {quote(first.text)} at "
        f"{first.at.file}:{first.at.line}. Set it in one place.",
    )


def _validated(setting: Node) -> Model | None:
    model = Live if LIVE_KEYS & setting.entries.keys() else Settings
    try:
        return model.model_validate(setting.as_written())
    except ValidationError:
        return None
