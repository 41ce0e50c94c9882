"""Finds what JavaScript and TypeScript programs import."""

import re
from collections.abc import Iterator

_IMPORT = re.compile(
    r"""^[ \t]*+(?://|/?\*|import type\b).*+"""
    r"""|(?<![\w.'"`-])(?:from ?|import ?|import\(|require\()\s{0,40}+"""
    r"""["'](?P<specifier>[-@\w./:~]{1,300}+)["']""",
    re.M,
)


def specifiers(text: str) -> Iterator[tuple[str, int]]:
    """Yields each module as the program names it, with its line."""
    line, position = 1, 0
    for match in _IMPORT.finditer(text):
        if match["specifier"]:
            line += text.count("\n", position, match.start())
            position = match.start()
            yield match["specifier"], line


def package_of(specifier: str) -> str:
    """Returns the package in a specifier: `a` for `a/b`, and `@a/b` for `@a/b/c`."""
    return "/".join(specifier.split("/")[: 2 if specifier.startswith("@") else 1])


def is_tooling(path: str) -> bool:
    """Tells whether a program is a test or a tool's configuration, which callers do not run."""
    return bool(re.search(r"\.(config|test|spec)\.\w+$|(^|/)(test|__tests__)/", path))
