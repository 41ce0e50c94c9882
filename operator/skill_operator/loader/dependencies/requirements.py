"""Gathers a skill's Python requirements from its settings, requirements.txt and script headers."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.documents import read_text

MAX_REQUIREMENTS = 300
_FILES = ("requirements.txt", "scripts/requirements.txt")
_INLINE = re.compile(r"(?m)^# /// script\n((?:#(?! ///).*\n)*+)# ///$")
_ARCHIVES = (".whl", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".egg", ".txt", ".toml")


def gather(
    files: Files, programs: list[str], declared: list[str], at: Place, report: Report
) -> list[str]:
    """Returns the requirements, sorted and without repeats.

    `declared` holds those of the settings, and `programs` the files whose PEP 723 headers count.
    """
    written = [(text, at) for text in declared]
    for path in _FILES:
        lines = (read_text(path, files.get(path, b""), report) or "").splitlines()
        for number, line in enumerate(lines, 1):
            if text := re.sub(r"(^|\s)#.*", "", line).strip():
                written.append((text, Place(path, number)))
    for path in programs:
        written += _inline(path, files.get(path, b""), report)
    if len(written) > MAX_REQUIREMENTS:
        message = f"There are over {MAX_REQUIREMENTS} requirements. Use an image for so many."
        report.error(written[-1][1], "limit", message)
        return []
    checked = [_checked(text, place, report) for text, place in written]
    return sorted(set(filter(None, checked)))


def _inline(path: str, source: bytes, report: Report) -> Iterator[tuple[str, Place]]:
    """Yields the requirements in a script's PEP 723 header."""
    if b"# /// script" not in source:
        return
    text = b"\n".join(line.rstrip() for line in source.splitlines()).decode("utf-8-sig", "replace")
    if not (block := _INLINE.search(text)):
        return
    place = Place(path, text.count("\n", 0, block.start()) + 1)
    try:
        listed = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        report.error(place, "requirement", f"The script header is not valid TOML: {error}.")
        return
    if not isinstance(listed, list):
        listed = [listed]
    for each in listed:
        yield str(each), place


def _checked(text: str, place: Place, report: Report) -> str | None:
    if not (requirement := normal_form(text)):
        report.error(place, "requirement", refusal(text))
    return requirement


def normal_form(text: str) -> str | None:
    """Returns a requirement in its normal form, or None unless it is a name with a range."""
    from packaging.requirements import InvalidRequirement, Requirement  # Few skills need it.

    if len(text) < 500 and text.isprintable():
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            if not requirement.url and not requirement.name.lower().endswith(_ARCHIVES):
                return str(requirement)
    return None


def refusal(text: str) -> str:
    return (
        f"{quote(text)} is not a package name with a version range. URLs, paths and options are "
        "refused, since packages come only from the platform's index. Write it as 'name>=1,<2'."
    )


def package_name(requirement: str) -> str:
    """Returns the name with which a requirement starts, as indexes compare names."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^-\w.]", requirement.strip(), maxsplit=1)[0]).lower()
