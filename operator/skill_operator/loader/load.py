"""Reads a skill's files into its definition. This is the one way in, for every tool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from skill_operator.contract import layout
from skill_operator.contract.definition import Contract, Definition, Files, Loaded, Shape
from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.names import kubernetes_name
from skill_operator.contract.schema import Schema, types_of
from skill_operator.contract.settings import Settings
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader import entrypoint, requirements
from skill_operator.loader.configuration import Configuration, configure, report_disagreement
from skill_operator.loader.digest import digest
from skill_operator.loader.documents import Documents, read_documents
from skill_operator.loader.formats import manifest, sections
from skill_operator.loader.formats.scripts import script_interface
from skill_operator.loader.formats.sections import Outline
from skill_operator.loader.identity import identify
from skill_operator.loader.interface import Interface, check_examples


@dataclass(frozen=True)
class Draft:
    """As much of a skill as could be read, errors or not."""

    files: Files
    documents: Documents
    contract: Contract
    configuration: Configuration
    entrypoint: str | None


Review = Callable[[Draft, Report], None]
"""Further checks, whose findings join those of the reader."""


def load(
    files: Files,
    fallback_name: str,
    overrides: Mapping[str, Any] | None = None,
    review: Review | None = None,
) -> Loaded:
    """Never raises. `overrides` is `Skill.spec` without `source`, and wins over the files."""
    report = Report()
    name = kubernetes_name(fallback_name)
    try:
        layout.check(files)
        return _load(layout.normalise(files), name, overrides or {}, review, report)
    except layout.BundleError as error:
        report.error(Place("."), "files", str(error))
    except Exception as error:  # One skill must never stop a process that serves many.
        message = f"The skill could not be read: {quote(repr(error))}. Please report this."
        report.error(Place("."), "internal", message)
    return Loaded(name, None, report.diagnostics)


def _load(
    files: Files, fallback: str, overrides: Mapping[str, Any], review: Review | None, report: Report
) -> Loaded:
    documents = read_documents(files, report)
    if documents is None:
        return Loaded(fallback, None, report.diagnostics)
    start = Place(documents.main)
    outline = Outline.of(documents.document.blocks if documents.document else [])
    declared = _manifest_contract(documents, report)
    in_markdown = not declared and _is_markdown_contract(outline, documents, files, overrides)
    typed = bool(declared) or in_markdown
    scripts = [] if typed else layout.scripts(files)
    shape: Shape = Shape.TYPED if typed else Shape.SCRIPT if scripts else Shape.INSTRUCTIONS
    identity = identify(documents, outline, report, typed=typed, in_markdown=in_markdown)
    name = identity.name or fallback

    errors = report.errors
    if typed:
        interface = (
            manifest.read(declared, report) if declared else sections.read(outline, start, report)
        )
    else:
        interface = script_interface(scripts) if scripts else Interface()
    contract = Contract(
        name=name,
        version=identity.version,
        description=identity.description,
        shape=shape,
        document=documents.main,
        when_to_use=documents.text("when_to_use") or outline.prose("when_to_use") or None,
        when_not_to_use=documents.text("when_not_to_use")
        or outline.prose("when_not_to_use")
        or None,
        scripts=scripts,
        **vars(interface),
    )
    readable = report.errors == errors
    if readable and typed:
        check_examples(contract, report)
    if not documents.complete:
        return Loaded(name, None, report.diagnostics)

    configuration = configure(documents.keys.values(), overrides, shape, start, report)
    settings, live = configuration.settings, configuration.live
    _check_exclusive(configuration, report)
    if readable:
        _check_hash_field(configuration, contract.input_schema or {}, report)
    if documents.all("canary"):
        _check_canary_switch(configuration, report)
    program = None
    if settings and typed:
        program = entrypoint.resolve(files, settings, configuration.place("entrypoint"), report)
        settings = settings.model_copy(update={"entrypoint": program})
    elif typed and not configuration.tree.entries.keys() & {"entrypoint", "image"}:
        program = entrypoint.resolve(files, Settings(), start, report)
    if (
        settings
        and settings.isolation == "worker"
        and (contract.flags or not (program or "").endswith(".py"))
    ):
        message = "A worker needs a Python entrypoint that reads JSON. Remove 'isolation'."
        report.error(configuration.place("isolation"), "isolation", message)
    if settings and shape != Shape.INSTRUCTIONS:
        at, wanted = configuration.place("dependencies"), settings.dependencies
        python = requirements.gather(files, [program or "", *scripts], wanted.python, at, report)
        dependencies = wanted.model_copy(update={"python": python})
        settings = settings.model_copy(update={"dependencies": dependencies})
    if review:
        configuration = replace(configuration, settings=settings)
        review(Draft(files, documents, contract, configuration, program), report)
    if report.errors or not settings or not live:
        return Loaded(name, None, report.diagnostics)
    identifier = digest(files, documents, contract, settings)
    definition = Definition(contract, settings, live, files, identifier)
    return Loaded(name, definition, report.diagnostics)


def _manifest_contract(documents: Documents, report: Report) -> dict[str, Node]:
    """The keys of the contract, if the manifests hold one."""
    declared: dict[str, Node] = {}
    for path, keys in documents.keys.items():
        for key in filter(keys.__contains__, manifest.KEYS):
            if layout.is_document(path):
                message = f"{key!r} is not read in front matter. For a contract, use manifest.yaml."
                report.warning(keys[key].at, "foreign-key", message)
            elif declared.setdefault(key, keys[key]).as_written() != keys[key].as_written():
                report_disagreement(key, declared[key], keys[key], report)
    return declared if declared.keys() & {"inputs", "outputs"} else {}


def _is_markdown_contract(
    outline: Outline, documents: Documents, files: Files, overrides: Mapping[str, Any]
) -> bool:
    """Tells a contract, even a broken one, from prose with similar headings.

    The more the rest of the skill looks typed, the fewer parts it takes. Otherwise a deleted
    section would turn a typed skill into a script skill without a word.
    """
    if not outline.sections.keys() & {"inputs", "output"}:
        return False
    named = documents.all("entrypoint") or overrides.get("entrypoint")
    if not named and not entrypoint.default_entrypoint(files):
        return outline.parts >= 5
    return outline.parts >= (4 if documents.all("description") and not named else 2)


def _check_exclusive(configuration: Configuration, report: Report) -> None:
    settings, live = configuration.settings, configuration.live
    if settings and live and settings.exclusive and live.canary.enabled:
        report.error(
            configuration.place("canary", "enabled"),
            "canary",
            "A canary runs two revisions at once, which 'concurrency: false' forbids. "
            "Turn one of them off.",
        )


def _check_canary_switch(configuration: Configuration, report: Report) -> None:
    """Whoever forgot `enabled` would ship to everyone what was meant for a few."""
    if not configuration.live or "enabled" in configuration.live.canary.model_fields_set:
        return
    message = "The canary is neither on nor off. Add 'enabled: true' or 'enabled: false'."
    report.error(configuration.place("canary"), "canary", message)


def _check_hash_field(configuration: Configuration, schema: Schema, report: Report) -> None:
    field = configuration.live.canary.hash_field if configuration.live else None
    if not field or field == "caller" or (field.startswith("header:") and field[7:].strip()):
        return
    for step in field.split("."):
        known = schema.get("properties", {})
        if step in known:
            schema = known[step]
        elif "object" in types_of(schema) and schema.get("additionalProperties") is not False:
            return
        else:
            report.error(
                configuration.place("canary", "hash_field"),
                "canary",
                f"hash_field {quote(field)} is not an input of the contract. Name an input, "
                f"header:NAME or caller.{suggestion(step, known)}",
            )
            return
