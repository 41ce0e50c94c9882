"""Says whether the installed packages meet a requirement, by PEP 440 and PEP 508.

A skill's Python may have neither pip nor `packaging`.
"""

from __future__ import annotations

import operator
import os
import platform
import re
import sys
from importlib import metadata

_REQUIREMENT = re.compile(
    r"(\w[\w.-]*) *(?:\[([\w ,.-]*)\])? *\(?((?:[=!<>~]=*[ \w.*+!-]+,? *)*)\)? *(?:;(.*))?"
)
_VERSION = re.compile(
    r"v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:\W?(a|b|rc)\W?(\d*))?(?:\W?post(\d*))?(?:\W?dev(\d*))?(\+.*)?"
)
_COMPARISON = re.compile(
    r"""('[^']*'|"[^"]*"|\w+) *(===|[=!<>~]=|[<>]|\bnot in\b|\bin\b) *('[^']*'|"[^"]*"|\w+)"""
)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_LAST = float("inf")


def is_met(requirement: str, extra: str = "") -> bool:
    """Says whether nothing needs installing. A URL or a path always does."""
    parts = _REQUIREMENT.fullmatch(requirement.strip())
    if not parts:
        return False
    name, extras, ranges, marker = parts.groups("")
    if marker and not applies(marker, extra):
        return True
    try:
        installed = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return False
    clauses = re.findall(r"([=!<>~]=*) *([^ ,]+)", ranges)
    return all(matches(installed.version, *clause) for clause in clauses) and all(
        is_met(needed, wanted)
        for wanted in re.findall(r"[\w.-]+", extras)
        for needed in installed.requires or []
        if "extra" in needed.partition(";")[2]
    )


def matches(version: str, comparison: str, bound: str) -> bool:
    ours, theirs = _key(version), _key(bound.removesuffix(".*"))
    if not ours or not theirs or comparison in ("=", "==="):
        return version == bound
    if comparison in _ORDER:
        return bool(_ORDER[comparison](ours, theirs))
    if comparison == "~=":
        prefix = re.sub(r"\.\d+(\.?[a-z].*)?$", ".*", bound)
        return ours >= theirs and matches(version, "==", prefix)
    length = 1 + bound.count(".") if bound.endswith(".*") else None
    return (ours[:length] == theirs[:length]) == (comparison == "==")


def _key(version: str) -> list[float]:
    """Returns numbers that sort as versions do, or none for a text that is no version."""
    parts = _VERSION.fullmatch(version.lower())
    if not parts:
        return []
    epoch, release, phase, pre, post, dev, _ = parts.groups()
    key: list[float] = [int(epoch or 0), *map(int, (release.split(".") + ["0"] * 8)[:8])]
    if phase:
        key += [ord(phase[0]), int(pre or 0)]
    else:
        key += [-1 if dev is not None and post is None else _LAST, 0]
    return [*key, -1 if post is None else int(post or 0), _LAST if dev is None else int(dev or 0)]


def applies(marker: str, extra: str = "") -> bool:
    """Evaluates an environment marker, such as `sys_platform == "win32"`."""
    values = {
        "extra": extra,
        "implementation_name": sys.implementation.name,
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_system": platform.system(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }

    def compare(found: re.Match[str]) -> str:
        left, right = (values.get(word, word.strip("'\"")) for word in (found[1], found[3]))
        if found[2].endswith("in"):
            result = (left in right) == (found[2] == "in")
        elif _key(left):
            result = matches(left, found[2], right)
        else:
            result = (left.replace("_", "-") == right.replace("_", "-")) == (found[2] == "==")
        return f" {result} "

    logic = _COMPARISON.sub(compare, marker)
    if not re.fullmatch(r"(?:True|False|and|or|[ ()])*", logic):
        return True  # so the requirement is checked, as if it had no marker
    return bool(eval(logic))  # it holds only the words above
