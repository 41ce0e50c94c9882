"""Finds the program that a typed skill runs, and checks what can be known without running it."""

import warnings

from skill_operator.contract.definition import Contract, Files, Shape
from skill_operator.contract.diagnostics import Place, Report, quote, suggestion
from skill_operator.contract.layout import ENTRYPOINTS, is_safe
from skill_operator.contract.limits import MAX_DOCUMENT
from skill_operator.contract.settings import Settings
from skill_operator.loader.settings.configuration import Configuration


def default_entrypoint(files: Files) -> str | None:
    return next((path for path in ENTRYPOINTS if path in files), None)


def find(
    files: Files, contract: Contract, configuration: Configuration, report: Report
) -> str | None:
    """Returns the program that a typed skill runs. A skill of another shape has none."""
    settings, path = configuration.settings, None
    if contract.workflow:
        return None
    if contract.shape == Shape.TYPED:
        if settings:
            path = _resolve(files, settings, configuration.place("entrypoint"), report)
        elif not configuration.tree.entries.keys() & {"entrypoint", "image"}:
            # The settings have an error, but none of them can change the entrypoint.
            path = _resolve(files, Settings(), Place(contract.document), report)
    fits_worker = path is not None and path.endswith(".py") and not contract.flags
    if settings and settings.isolation == "worker" and not fits_worker:
        message = "A worker needs a Python entrypoint that reads JSON. Remove 'isolation'."
        report.error(configuration.place("isolation"), "isolation", message)
    return path


def _resolve(files: Files, settings: Settings, at: Place, report: Report) -> str | None:
    """Returns a path among the files or, with `image`, a program in that image."""
    path = (settings.entrypoint or "").removeprefix("./") or default_entrypoint(files)
    if path is None:
        fix = "Add run.py, or name a file with 'entrypoint:'."
        if settings.image:
            fix = "Add run.py, or name a program in the image with 'entrypoint:'."
        report.error(at, "entrypoint", f"The skill has a contract but nothing to run. {fix}")
    elif path not in files and not (settings.image and is_safe(path.removeprefix("/"))):
        hint = suggestion(path, files) or " Give the path of one file, with no arguments."
        message = f"The entrypoint {quote(path)} is not among the skill's files.{hint}"
        report.error(at, "entrypoint", message)
    elif path.endswith(".py") and not settings.image:
        # An image may bring a Python whose grammar is not this one's.
        _check_size_and_syntax(path, files[path], report)
    return path


def _check_size_and_syntax(path: str, source: bytes, report: Report) -> None:
    if len(source) > MAX_DOCUMENT:
        message = f"The entrypoint is over {MAX_DOCUMENT >> 20} MiB. Split it into modules."
        report.error(Place(path), "limit", message)
    else:
        check_syntax(path, source, report)


def check_syntax(path: str, source: bytes, report: Report) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        message = f"{type(error).__name__}: {error.msg}. Correct the Python here."
        report.error(Place(path, error.lineno or 1), "syntax", message)
    except (ValueError, RecursionError, MemoryError) as error:
        report.error(Place(path), "syntax", f"Python cannot compile this file: {error}.")
