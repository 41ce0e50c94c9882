"""Decides whether a skill is typed, a script skill or instructions, and reads its contract."""

from collections.abc import Mapping
from typing import Any

from skill_operator.contract import layout
from skill_operator.contract.definition import Contract, Files, Shape
from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader import mocks
from skill_operator.loader.documents import Documents
from skill_operator.loader.entrypoint import default_entrypoint
from skill_operator.loader.formats import manifest, sections, workflow
from skill_operator.loader.formats.scripts import script_interface, shell_interface
from skill_operator.loader.formats.sections import Outline
from skill_operator.loader.formats.workflow_types import type_errors
from skill_operator.loader.identity import identify
from skill_operator.loader.interface import Interface, check_examples
from skill_operator.loader.settings.configuration import report_disagreement


def read_contract(
    files: Files,
    documents: Documents,
    fallback_name: str,
    overrides: Mapping[str, Any],
    report: Report,
) -> tuple[Contract, bool]:
    """Returns the contract, and whether its interface was read without an error."""
    outline = Outline.of(documents.blocks)
    in_manifest = _manifest_contract(documents, report)
    in_markdown = not in_manifest and _is_markdown_contract(outline, documents, files, overrides)
    typed = bool(in_manifest) or in_markdown or documents.is_workflow
    identity = identify(documents, outline, report, typed=typed, in_markdown=in_markdown)
    scripts = [] if typed else layout.scripts(files)

    errors_before = report.errors
    steps = None
    if documents.is_workflow and documents.complete:
        shape, keys = Shape.TYPED, documents.keys[documents.main]
        interface, steps = workflow.read(keys, Place(documents.main), report)
    elif in_manifest:
        shape, interface = Shape.TYPED, manifest.read(in_manifest, report)
    elif in_markdown:
        shape, interface = Shape.TYPED, sections.read(outline, Place(documents.main), report)
    elif scripts:
        shape, interface = Shape.SCRIPT, script_interface(scripts)
    else:
        shape, interface = Shape.INSTRUCTIONS, Interface()
    if typed:
        _share_mocks(documents, interface, report)
    is_sound = report.errors == errors_before

    contract = Contract(
        name=identity.name or fallback_name,
        version=identity.version,
        description=identity.description,
        shape=shape,
        document=documents.main,
        when_to_use=_key_or_section("when_to_use", documents, outline),
        when_not_to_use=_key_or_section("when_not_to_use", documents, outline),
        scripts=scripts,
        workflow=steps,
        **vars(interface),
    )
    if typed and is_sound:
        check_examples(contract, report)
    if steps and is_sound:
        for line, message in type_errors(contract, lambda _: None):
            report.error(Place(documents.main, line), "expression", message)
    return contract, is_sound


def offered(contract: Contract, libraries: set[str], *, shell: bool) -> Contract:
    """Returns the contract as callers see it: without the libraries, and with commands if asked."""
    if contract.shape == Shape.TYPED:
        return contract
    scripts = [path for path in contract.scripts if path not in libraries]
    if shell:
        shape, interface = Shape.SCRIPT, shell_interface(scripts)
    elif scripts:
        shape, interface = Shape.SCRIPT, script_interface(scripts)
    else:
        shape, interface = Shape.INSTRUCTIONS, Interface()
    changes = {"shape": shape, "scripts": scripts, "libraries": sorted(libraries)}
    return contract.model_copy(update=changes | vars(interface))


def _share_mocks(documents: Documents, interface: Interface, report: Report) -> None:
    """Gives the `mocks` at the top of a file to each example that has none of its own."""
    keys = {key: node for of_a_file in documents.keys.values() for key, node in of_a_file.items()}
    shared = mocks.read(keys, report)
    interface.examples = [
        example.model_copy(update={"mocks": shared}) if example.mocks is None else example
        for example in interface.examples
    ]


def _key_or_section(name: str, documents: Documents, outline: Outline) -> str | None:
    return documents.text(name) or outline.prose(name) or None


def _manifest_contract(documents: Documents, report: Report) -> dict[str, Node]:
    """Returns the keys that make up a contract, or none if the manifests hold no contract."""
    declared: dict[str, Node] = {}
    for path, keys in documents.keys.items():
        for key in manifest.KEYS:
            if key not in keys:
                continue
            if layout.is_document(path):
                message = f"{key!r} is not read in front matter. For a contract, use manifest.yaml."
                report.warning(keys[key].at, "foreign-key", message)
            elif key not in declared:
                declared[key] = keys[key]
            elif declared[key].as_written() != keys[key].as_written():
                report_disagreement(key, declared[key], keys[key], report)
    return declared if declared.keys() & {"inputs", "outputs"} else {}


def _is_markdown_contract(
    outline: Outline, documents: Documents, files: Files, overrides: Mapping[str, Any]
) -> bool:
    """Tells a contract, even a broken one, from prose with similar headings.

    The more the rest of the skill looks typed, the fewer parts it takes. Otherwise a deleted
    section would silently turn a typed skill into a script skill.
    """
    if not outline.sections.keys() & {"inputs", "output"}:
        return False
    if documents.all("entrypoint") or overrides.get("entrypoint"):
        parts_needed = 2
    elif not default_entrypoint(files):
        parts_needed = 5
    elif documents.all("description"):  # as in the front matter of an agentskills.io skill
        parts_needed = 4
    else:
        parts_needed = 2
    return outline.parts >= parts_needed
