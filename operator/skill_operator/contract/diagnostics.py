"""Collects diagnostics, so that an author learns of every fault in one pass."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from skill_operator.contract.limits import MAX_DIAGNOSTICS

MISSPELT_GUARD = "misspelt-guard"


@dataclass(frozen=True)
class Diagnostic:
    """One error or warning about a skill, at a line of one of its files."""

    severity: Literal["error", "warning"]
    code: str
    file: str
    line: int
    message: str
    """The cause, then the fix."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


@dataclass(frozen=True)
class Place:
    file: str
    line: int = 1


class Report:
    """The diagnostics of one load.

    It drops repeats, and keeps a limited number of each severity. An error with a `tolerated` code
    becomes a warning.
    """

    def __init__(self, tolerated: Container[str] = ()) -> None:
        self._tolerated = tolerated
        self._found: dict[Diagnostic, None] = {}  # an ordered set
        self._counts: Counter[str] = Counter()

    def error(self, at: Place, code: str, message: str) -> None:
        self._add("warning" if code in self._tolerated else "error", at, code, message)

    def warning(self, at: Place, code: str, message: str) -> None:
        self._add("warning", at, code, message)

    def unknown_key(self, at: Place, key: str, guards: Iterable[str], message: str) -> None:
        """Reports an error if the key is one of the guards with a slip, and else a warning."""
        if suggestion(key, [guard for guard in guards if abs(len(guard) - len(key)) <= 1]):
            self.error(at, MISSPELT_GUARD, message)
        else:
            self.warning(at, "unknown-key", message)

    def _add(
        self, severity: Literal["error", "warning"], at: Place, code: str, message: str
    ) -> None:
        self._counts[severity] += 1
        if self._counts[severity] <= MAX_DIAGNOSTICS:
            self._found[Diagnostic(severity, code, at.file, at.line, message)] = None

    @property
    def errors(self) -> int:
        """The number of errors so far, those that were dropped included."""
        return self._counts["error"]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return sorted(self._found, key=lambda found: (found.file, found.line))


_URL_SECRET = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\?)\S+=\S*")


def quote(value: object) -> str:
    """Quotes an author's text on one line, short enough for an Event.

    Callers read diagnostics too, so a URL loses its login and its query.
    """
    text = str(value)
    if "://" in text:
        text = _URL_SECRET.sub("***", text[:2000])
    return repr(text if len(text) <= 80 else text[:77] + "...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns " Did you mean ...?" with the closest known word, or "" if none is close."""
    close = get_close_matches(word[:80], list(known), n=1, cutoff=0.8)
    return f" Did you mean {close[0]!r}?" if close else ""
