"""Reads `shell`, `workspace` and `input`, the settings that say how a skill is called.

Other tools use the same words, and skills that hold them loaded before they were settings. So a
file sets one only in a typed skill, and only with a value that can mean nothing else.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from skill_operator.contract.definition import Contract, Shape
from skill_operator.contract.diagnostics import Report
from skill_operator.contract.settings import CALL_SETTINGS, SCRIPT_TIMEOUT_SECONDS, Settings
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats.vocabulary import BOOLEANS
from skill_operator.loader.settings.configuration import Configuration, report_disagreement

_DEFAULTS = {key: Settings.model_fields[key].default for key in CALL_SETTINGS}
_VALUES: dict[str, dict[str, Any]] = {
    "shell": BOOLEANS,
    "workspace": BOOLEANS,
    "input": {"stdin": "stdin", "argv": "argv"},
}


def apply(
    configuration: Configuration,
    files: Iterable[dict[str, Node]],
    contract: Contract,
    report: Report,
) -> tuple[Configuration, dict[str, Any]]:
    """Returns the configuration with the call settings that apply to the skill's shape.

    It also returns those that the spec changed, since a digest knows the rest from the files.
    """
    written = _written(files, contract.shape, report)
    settings, tree = configuration.settings, configuration.tree
    if not settings:
        return configuration, {}
    from_files = _DEFAULTS | {key: _value(key, node) for key, node in written.items()}
    # A spec's value for another shape is dropped, so that one default can serve a whole repository.
    applicable = ("workspace", "input") if contract.shape == Shape.TYPED else ("shell",)
    from_spec = {
        key: getattr(settings, key)
        for key in applicable
        if key in settings.model_fields_set and getattr(settings, key) != from_files[key]
    }
    values = from_files | from_spec
    if values["shell"] and "timeout_seconds" not in settings.model_fields_set:
        values["timeout_seconds"] = SCRIPT_TIMEOUT_SECONDS
    settings = settings.model_copy(update=values)
    tree = replace(tree, value=written | tree.entries)
    configuration = replace(configuration, settings=settings, tree=tree)
    for key, message in _conflicts(settings, contract):
        report.error(configuration.place(key), "setting", message)
    return configuration, from_spec


def _value(key: str, node: Node) -> Any:
    """Returns what a key means as a setting, or None if its value is another tool's."""
    return _VALUES[key].get(node.text.lower())


def _written(files: Iterable[dict[str, Node]], shape: Shape, report: Report) -> dict[str, Node]:
    """Returns the keys of the files that are call settings."""
    written: dict[str, Node] = {}
    for keys in files:
        for key in CALL_SETTINGS:
            if not (node := keys.get(key)) or (value := _value(key, node)) is None:
                continue
            if key != "shell" and shape == Shape.TYPED:
                if _value(key, written.setdefault(key, node)) != value:
                    report_disagreement(key, written[key], node, report)
            elif key == "shell" and value:
                fix = "Set it in the Skill's spec or in values.yaml, since files cannot turn it on."
                if shape == Shape.TYPED:
                    fix = "A skill with a contract runs no commands."
                report.warning(node.at, "foreign-key", f"'shell: {node.text}' is ignored. {fix}")
    return written


def _conflicts(settings: Settings, contract: Contract) -> Iterator[tuple[str, str]]:
    """Yields each call setting that cannot stand beside another, with the message."""
    worker = settings.isolation == "worker"
    if settings.shell and (settings.permissions.secrets or settings.has_token):
        held = "Secrets" if settings.permissions.secrets else "Kubernetes token"
        message = f"With 'shell: true', any caller could print the skill's {held}."
        yield "shell", f"{message} Set 'shell: false' for this skill, or remove that grant."
    if settings.workspace and worker:
        message = "A worker's calls share one folder, so it cannot take a workspace."
        yield "workspace", f"{message} Remove 'workspace' or 'isolation'."
    if settings.input == "argv" and worker:
        message = "A worker is started once, so it cannot get each input as an argument."
        yield "input", f"{message} Remove 'input' or 'isolation'."
    if settings.input == "argv" and contract.flags:
        message = "A skill with flags gets each input as a flag, and no JSON."
        yield "input", f"{message} Remove 'input' or the flags."
