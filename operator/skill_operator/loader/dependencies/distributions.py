"""Looks a module up in distributions.toml, the table of the packages that are well known."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class KnownModule:
    module: str
    distributions: tuple[str, ...]
    """The package to install, and then others that provide the same module."""
    supplied: bool


@dataclass(frozen=True)
class ImpliedImport:
    """A module that a library imports only when some part of it is used."""

    library: str
    usage: re.Pattern[str]
    module: str


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("distributions.toml").read_text("utf-8"))


@cache
def known_modules() -> dict[str, KnownModule]:
    return {
        module: KnownModule(module, tuple(names.split()), supplied=section == "supplied")
        for section in ("supplied", "named")
        for module, names in _table()[section].items()
    }


def known_npm_ranges() -> dict[str, str]:
    ranges: dict[str, str] = _table()["npm"]
    return ranges


@cache
def implied_imports() -> list[ImpliedImport]:
    return [
        ImpliedImport(library, re.compile(usage), module)
        for library, needs in _table()["implied"].items()
        for module, usage in needs.items()
    ]


@cache
def _namespaces() -> set[str]:
    """Returns the packages that many distributions share, such as `google` and `google.cloud`."""
    return {prefix for module in known_modules() for prefix in _prefixes(module)[:-1]}


def _prefixes(dotted: str) -> list[str]:
    parts = dotted.split(".", 4)[:4]
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def installed_name(dotted: str) -> str | None:
    """Returns the part of a dotted name that one distribution provides.

    That is its longest start in the table, or else its first part that is no namespace.
    """
    prefixes = _prefixes(dotted)
    known = [prefix for prefix in reversed(prefixes) if prefix in known_modules()]
    return next(iter(known + [each for each in prefixes if each not in _namespaces()]), None)
