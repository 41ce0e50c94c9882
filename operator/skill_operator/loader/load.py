"""Reads a skill's files into its definition. The controller and every command load through it."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from typing import Any

from skill_operator.contract import layout
from skill_operator.contract.definition import Contract, Definition, Files, Loaded, Packages, Shape
from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.names import kubernetes_name
from skill_operator.contract.settings import Settings
from skill_operator.loader import entrypoint
from skill_operator.loader.dependencies import libraries, packages, requirements
from skill_operator.loader.digest import digest
from skill_operator.loader.documents import Documents, read_documents
from skill_operator.loader.formats.triggers import read_triggers
from skill_operator.loader.settings import call_settings, canary
from skill_operator.loader.settings.composition import apply_composition, check_composition
from skill_operator.loader.settings.configuration import Configuration, configure
from skill_operator.loader.shapes import offered, read_contract
from skill_operator.runner.bundle.archive import BundleError


@dataclass(frozen=True)
class Draft:
    """As much of a skill as could be read, whether or not it has errors."""

    files: Files
    documents: Documents
    contract: Contract
    configuration: Configuration
    entrypoint: str | None
    packages: Packages


Review = Callable[[Draft, Report], None]
"""A further check, whose diagnostics are added to the loader's."""


def load(
    files: Files,
    fallback_name: str,
    overrides: Mapping[str, Any] | None = None,
    review: Review | None = None,
    *,
    infer: bool = True,
    tolerated: Container[str] = (),
) -> Loaded:
    """Loads a skill. It never raises, since every fault becomes a diagnostic.

    `overrides` is `Skill.spec` without `source`, and wins over the files. Without `infer`, the
    skill gets only the packages that it declares. Errors with a `tolerated` code become warnings.
    """
    report = Report(tolerated)
    name = kubernetes_name(fallback_name)
    try:
        layout.check(files)
        return _load(layout.normalise(files), name, overrides or {}, review, infer, report)
    except BundleError as error:
        report.error(Place("."), "files", str(error))
    except Exception as error:  # One skill must never stop a process that serves many.
        message = f"The skill could not be read: {quote(repr(error))}. Please report this."
        report.error(Place("."), "internal", message)
    return Loaded(name, None, report.diagnostics)


def _load(
    files: Files,
    fallback: str,
    overrides: Mapping[str, Any],
    review: Review | None,
    infer: bool,
    report: Report,
) -> Loaded:
    documents = read_documents(files, report)
    if documents is None:
        return Loaded(fallback, None, report.diagnostics)
    contract, inputs_are_known = read_contract(files, documents, fallback, overrides, report)
    if not documents.complete:
        return Loaded(contract.name, None, report.diagnostics)

    start = Place(documents.main)
    configuration = configure(documents.keys.values(), overrides, contract.shape, start, report)
    configuration, from_spec = call_settings.apply(
        configuration, documents.keys.values(), contract, report
    )
    shell = bool(configuration.settings and configuration.settings.shell)
    program = entrypoint.find(files, contract, configuration, report)
    programs = packages.readable_programs(files, program, shell=shell)
    # The digest takes `contract`, so that a newer rule for what is offered makes no revision.
    modules = libraries.find(files, programs, contract.scripts, contract.document)
    served = offered(contract, modules, shell=shell)
    served = served.model_copy(update={"triggers": read_triggers(documents)})
    canary.check_not_exclusive(configuration, report)
    if inputs_are_known:
        inputs = served.input_schema if shell else contract.input_schema
        canary.check_hash_field(configuration, inputs or {}, report)
    if documents.all("canary"):
        canary.check_enabled_is_stated(configuration, report)

    settings = _completed_settings(files, contract, configuration, program, report)
    completed, undone = apply_composition(
        replace(configuration, settings=settings), documents.keys.values(), served, report
    )
    check_composition(completed, served, files, report)
    needed = Packages()
    if completed.settings and not contract.workflow:
        needed = packages.gather(files, programs, served, completed.settings, report, infer=infer)
    if review:
        review(Draft(files, documents, served, completed, program, needed), report)
    if report.errors or not settings or not completed.settings or not configuration.live:
        return Loaded(contract.name, None, report.diagnostics)
    network_from_spec = configuration.place("permissions", "network").file == "spec"
    if contract.shape != Shape.TYPED and "skills" not in (overrides.get("dependencies") or {}):
        settings = _before_dependencies_had_skills(settings, files, documents, contract, overrides)
    identifier = digest(files, documents, contract, settings, from_spec | undone, network_from_spec)
    definition = Definition(
        served, completed.settings, configuration.live, files, identifier, needed
    )
    return Loaded(contract.name, definition, report.diagnostics)


def _before_dependencies_had_skills(
    settings: Settings,
    files: Files,
    documents: Documents,
    contract: Contract,
    overrides: Mapping[str, Any],
) -> Settings:
    """Returns the settings for the digest of a skill with no contract.

    The first release took a `dependencies` that lists skills for another tool's, and ignored it.
    """
    if not any("skills" in node.entries for node in documents.all("dependencies")):
        return settings
    keys = [
        {key: node for key, node in of_a_file.items() if "skills" not in node.entries}
        for of_a_file in documents.keys.values()
    ]
    earlier = configure(keys, overrides, contract.shape, Place(documents.main), Report())
    read = _completed_settings(files, contract, earlier, None, Report()) or settings
    return settings.model_copy(update={"dependencies": read.dependencies})


def _completed_settings(
    files: Files,
    contract: Contract,
    configuration: Configuration,
    program: str | None,
    report: Report,
) -> Settings | None:
    """Adds to the settings what the other files say: the entrypoint and Python requirements."""
    settings = configuration.settings
    if not settings or contract.workflow:
        return settings
    if contract.shape == Shape.INSTRUCTIONS and not settings.shell:
        return settings
    if contract.shape == Shape.TYPED:
        settings = settings.model_copy(update={"entrypoint": program})
    programs = [program] if program else contract.scripts
    at, declared = configuration.place("dependencies"), settings.dependencies
    python = requirements.gather(files, programs, declared.python, at, report)
    dependencies = declared.model_copy(update={"python": python})
    return settings.model_copy(update={"dependencies": dependencies})
