"""The one table from a file's suffix to its language and its interpreters.

The runner starts files by it, the loader finds and lints scripts by it, and the controller chooses
a revision's image by it.
"""

from typing import NamedTuple


class FileType(NamedTuple):
    name: str
    """The usual interpreter, as messages name it."""
    commands: tuple[str, ...]
    """The commands that can run such a file. The runner takes the first that is installed."""


_PYTHON = FileType("python", ())  # a revision names its own Python
_JAVASCRIPT = FileType("node", ("node", "bun"))
_TYPESCRIPT = FileType("node", ("bun", "deno run -A", "node"))

# Files with these suffixes count as scripts. That enters each revision's digest, so a new suffix
# belongs in the table below, where it changes no existing revision.
_SCRIPTS = {
    ".py": _PYTHON,
    ".sh": FileType("bash", ("bash", "sh")),
    ".bash": FileType("bash", ("bash",)),
    ".js": _JAVASCRIPT,
    ".mjs": _JAVASCRIPT,
    ".cjs": _JAVASCRIPT,
    ".ts": _TYPESCRIPT,
    ".rb": FileType("ruby", ("ruby",)),
    ".pl": FileType("perl", ("perl",)),
    ".ps1": FileType("pwsh", ("pwsh",)),
}
SCRIPT_SUFFIXES = tuple(_SCRIPTS)

# The further suffixes run only where a skill names such a file as its entrypoint.
BY_SUFFIX = {
    **_SCRIPTS,
    ".mts": _TYPESCRIPT,
    ".cts": _TYPESCRIPT,
    ".zsh": FileType("zsh", ("zsh",)),
    ".php": FileType("php", ("php",)),
    ".r": FileType("Rscript", ("Rscript",)),
}


def is_typescript(suffix: str) -> bool:
    return BY_SUFFIX.get(suffix.lower()) is _TYPESCRIPT


def language_name(suffix: str) -> str | None:
    """Returns the name of the language that has this suffix, or None for an unknown suffix."""
    language = BY_SUFFIX.get(suffix)
    return language.name if language else None
