"""Reads the settings with which a skill builds on others, such as `cache` and `fallback`.

Other tools use the same words, and skills that hold them loaded before they were settings. So a
file sets one only in a typed skill, and only with a value of this platform's form. They are added
after the digest is taken, which knows them as the files' keys.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from pydantic.alias_generators import to_snake

from skill_operator.contract.composition.settings import (
    MAX_DEPENDENCIES,
    CacheSettings,
    ModelRequirements,
    SkillMock,
    reference,
)
from skill_operator.contract.definition import Contract, Files, Shape
from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import infer_template, is_template
from skill_operator.contract.settings import (
    COMPOSED_TIMEOUT_SECONDS,
    COMPOSITION_SETTINGS,
    WORKFLOW_TIMEOUT_SECONDS,
    Dependencies,
    Settings,
)
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.formats.workflow import sentence
from skill_operator.loader.settings.configuration import Configuration, report_disagreement
from skill_operator.loader.settings.setting_errors import validate
from skill_operator.runner.languages import SCRIPT_SUFFIXES

_FORMS: dict[str, tuple[Callable[[Node], object], str]] = {
    "model_requirements": (lambda node: isinstance(node.value, dict), "{min_context_length: 8000}"),
    "cache": (lambda node: node.entries.keys() & CacheSettings.model_fields.keys(), "{ttl: 5m}"),
    "fallback": (lambda node: re.fullmatch(r"\w[-\w./]*( ?[<>=!~].*)?", node.text), "other-v1"),
    "precheck": (lambda node: node.text.endswith(SCRIPT_SUFFIXES), "check.py"),
    "aliases": (lambda node: all(" " not in n.text for n in node.items or [node]), "[/weather]"),
    "summary": (lambda node: is_template(node.value), '"Found ${{ output.count }} files."'),
}
"""For each setting, the test of whether a value is meant for this platform, and an example."""
_OF_A_WORKFLOW = {"mode", "timeout_seconds", "concurrency", "required_permissions", "confirm"}
_OF_A_WORKFLOW |= {"idempotent", "smoke_test", "workspace", "dependencies"}
_OF_A_WORKFLOW |= {"cache", "fallback", "aliases", "summary"}


def apply_composition(
    configuration: Configuration,
    keys: Iterable[dict[str, Node]],
    contract: Contract,
    report: Report,
) -> tuple[Configuration, dict[str, Any]]:
    """Returns the configuration with these settings added.

    It also returns what the spec sets back to a default, which a digest could not tell otherwise.
    """
    settings, tree = configuration.settings, configuration.tree
    written = _written(keys, contract.shape, report)
    values = {key: node.as_written() for key, node in written.items()}
    from_files = validate(Settings, values, Node(written, tree.at), report)
    if not settings or not from_files:
        return replace(configuration, settings=None), {}

    stated = settings.model_fields_set
    changes = {key: getattr(from_files, key) for key in written.keys() - stated}
    undone: dict[str, Any] = {
        key: None for key in written.keys() & stated if not getattr(settings, key)
    }
    configuration = replace(configuration, tree=replace(tree, value=written | tree.entries))
    settings = settings.model_copy(update=changes)
    if contract.workflow:
        settings = _for_a_workflow(settings, configuration, contract, report)
    if settings.has_api and "timeout_seconds" not in tree.entries:
        seconds = WORKFLOW_TIMEOUT_SECONDS if contract.workflow else COMPOSED_TIMEOUT_SECONDS
        settings = settings.model_copy(update={"timeout_seconds": seconds})
    elif settings.has_api and configuration.place("timeout_seconds").file == "spec":
        undone["timeout_seconds"] = settings.timeout_seconds
    return replace(configuration, settings=settings), undone


def _written(keys: Iterable[dict[str, Node]], shape: Shape, report: Report) -> dict[str, Node]:
    """Returns the keys of the files that are these settings."""
    written: dict[str, Node] = {}
    for spelling, node in (entry for of_a_file in keys for entry in of_a_file.items()):
        key = to_snake(spelling)
        is_read = shape == Shape.TYPED or key == "model_requirements"
        if key not in COMPOSITION_SETTINGS or not is_read or node.value is None:
            continue
        is_ours, example = _FORMS[key]
        if key == "cache":
            node = _in_snake_case(node)
        if not is_ours(node):
            message = f"{key}: {quote(node.text)} is ignored. As a setting, it is like {example}."
            report.warning(node.at, "foreign-key", message)
            continue
        if key == "model_requirements":
            node = _usable_requirements(node, report)
        elif key == "aliases" and not isinstance(node.value, list):
            node = replace(node, value=[node])
        if written.setdefault(key, node).as_written() != node.as_written():
            report_disagreement(key, written[key], node, report)
    return written


def _in_snake_case(node: Node) -> Node:
    entries = {to_snake(key): each for key, each in node.entries.items()}
    return replace(node, value=entries) if entries else node


def _usable_requirements(node: Node, report: Report) -> Node:
    """Leaves out what cannot be read, since no form of this key may stop a skill from loading."""
    usable = {}
    for key, each in _in_snake_case(node).entries.items():
        try:
            ModelRequirements.model_validate({key: each.as_written()})
            usable[key] = each
        except ValueError:
            known = ModelRequirements.model_fields
            hint = " Correct its form." if key in known else suggestion(key, known)
            message = f"model_requirements.{key[:80]}: {quote(each.text)} is ignored.{hint}"
            report.warning(each.at, "foreign-key", message)
    return replace(node, value=usable)


def _for_a_workflow(
    settings: Settings, configuration: Configuration, contract: Contract, report: Report
) -> Settings:
    """Keeps the settings that need no pod, and declares each step's skill as a dependency."""
    assert contract.workflow
    for key in sorted(settings.model_fields_set - _OF_A_WORKFLOW):
        at = configuration.place(key)
        if at.file != "spec" and key in configuration.tree.entries:  # Values may be for all skills.
            message = f"A workflow has no pod, so {key} has no effect. Set it in a step's skill."
            report.error(at, "setting", message)
    used = [call.uses for step in contract.workflow.steps for call in step.calls]
    skills = list(dict.fromkeys([*settings.dependencies.skills, *used]))
    if len(skills) > MAX_DEPENDENCIES:
        message = f"It uses over {MAX_DEPENDENCIES} skills. Move some into another workflow."
        report.error(Place(contract.document), "limit", message)
    kept = {key: getattr(settings, key) for key in _OF_A_WORKFLOW}
    dependencies = Dependencies().model_copy(update={"skills": skills})
    return Settings().model_copy(update=kept | {"dependencies": dependencies})


def check_composition(
    configuration: Configuration, contract: Contract, files: Files, report: Report
) -> None:
    if not (settings := configuration.settings):
        return
    for key, message in _conflicts(settings, contract, files):
        report.error(configuration.place(key), "setting", message)
    declared = [reference(text).name for text in settings.dependencies.skills]
    for example in contract.examples:
        for mock in example.mocks or ():
            if isinstance(mock, SkillMock) and reference(mock.skill).name not in declared:
                hint = suggestion(mock.skill, declared) or " Add it to `dependencies.skills`."
                message = f"A mock is for {mock.skill}, which the skill does not call.{hint}"
                report.error(Place(example.file, example.line), "mock", message)


def _conflicts(settings: Settings, contract: Contract, files: Files) -> Iterator[tuple[str, str]]:
    if contract.shape == Shape.INSTRUCTIONS:
        return
    if cache := settings.cache:
        if settings.needs_confirmation:
            yield "cache", "A call that is confirmed must run. Remove 'cache' or 'confirm'."
        if settings.workspace:
            yield "cache", "A result may depend on the files. Remove 'cache' or 'workspace'."
        if cache.shared and (other := next((r for r in settings.uses if r.namespace), None)):
            cause = f"{other.path} admits each caller by itself, so results cannot be shared."
            yield "cache", f"{cause} Remove 'shared'."
    if settings.precheck and settings.precheck.removeprefix("./") not in files:
        hint = suggestion(settings.precheck, files)
        yield "precheck", f"{quote(settings.precheck)} is not among the skill's files.{hint}"
    try:
        infer_template(settings.summary, {"output": contract.reply_schema or {}})
    except ExpressionError as error:
        yield "summary", sentence(error)
