"""Says which packages a revision was given beyond its requirements, and which it still lacks."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from skill_operator.api.lock import InstallReport, Lock, npm_key
from skill_operator.api.revision import Revision
from skill_operator.api.skill import MAX_WARNINGS, PackagesStatus
from skill_operator.contract.definition import UndeclaredImport


def describe_packages(revision: Revision, report: InstallReport | None) -> PackagesStatus | None:
    """Describes the lock, corrected by what a runner's installer has reported, if one has."""
    if not revision.has_code or revision.awaits_lock:
        return None
    lock, report = revision.lock or Lock(), report or InstallReport()
    failures = lock.failures | report.failures
    installed = list(_installed(revision, lock, {*failures, *report.provided}))
    missing = list(_missing(revision, lock, failures, report.absent))
    if not (installed or missing or revision.packages.imports):
        return None
    return PackagesStatus(
        revision=revision.name, installed=installed, missing=missing[:MAX_WARNINGS]
    )


def _installed(revision: Revision, lock: Lock, left_out: set[str]) -> Iterator[str]:
    for wanted in (*revision.packages.python, *revision.inferred):
        name = canonicalize_name(Requirement(wanted).name)
        versions = sorted({each.version for each in lock.packages if each.name == name})
        if versions and wanted not in left_out:
            origin = "inferred" if wanted in revision.inferred else "pyproject.toml"
            yield f"{name} {' or '.join(versions)} ({origin})"
    entries = lock.npm["packages"] if lock.npm else {}
    for dependency in revision.packages.npm:
        entry = entries.get(f"node_modules/{dependency}")
        if entry and npm_key(dependency) not in left_out:
            yield f"{dependency} {entry['version']} (npm)"


def _missing(
    revision: Revision, lock: Lock, failures: dict[str, str], absent: list[str] | None
) -> Iterator[str]:
    for requirement in revision.packages.python:
        if requirement in failures:
            yield (
                f"pyproject.toml: {requirement} is not installed. To make the rollout wait for it, "
                f"add the line `{requirement}` to requirements.txt. Cause: {failures[requirement]}"
            )
    for name, wanted in revision.packages.npm.items():
        if cause := failures.get(npm_key(name)):
            yield f"The npm package {name}@{wanted} is not installed. Cause: {cause}"
    locked = {package.name for package in lock.packages}
    for each in revision.packages.imports:
        cause = failures.get(each.distribution or "") if each.supplied else None
        expected_absent = bool(cause) or canonicalize_name(each.distribution or "") not in locked
        if expected_absent if absent is None else each.module in absent:
            yield _missing_import(
                each, cause, unsure=absent is None and bool(revision.settings.image)
            )


def _missing_import(missing: UndeclaredImport, cause: str | None, *, unsure: bool) -> str:
    text = f"{missing.file}:{missing.line}: `{missing.module}` is imported but not installed"
    if unsure:
        text += ", unless the image has it"
    if missing.distribution:
        text += f". Add the line `{missing.distribution}` to requirements.txt"
    else:
        text += ". Add a line with the name of its package to requirements.txt"
    return f"{text}. Cause: {cause}" if cause else text
