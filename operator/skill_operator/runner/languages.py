"""The one table from a file's suffix to its language and its interpreters.

The runner starts files by it, the loader finds and lints scripts by it, and the controller chooses
a revision's image by it.
"""

from typing import NamedTuple


class Language(NamedTuple):
    name: str
    """The usual interpreter, as messages name it."""
    commands: tuple[str, ...]
    """The commands that can run such a file. The runner takes the first that is installed."""


_PYTHON = Language("python", ())  # a revision names its own Python
_JAVASCRIPT = Language("node", ("node", "bun"))
_TYPESCRIPT = Language("node", ("tsx", "bun", "deno run -A", "node --experimental-strip-types"))

# Files with these suffixes count as scripts. That enters each revision's digest, so a new suffix
# belongs in the table below, where it changes no existing revision.
_SCRIPTS = {
    ".py": _PYTHON,
    ".sh": Language("bash", ("bash", "sh")),
    ".bash": Language("bash", ("bash",)),
    ".js": _JAVASCRIPT,
    ".mjs": _JAVASCRIPT,
    ".cjs": _JAVASCRIPT,
    ".ts": _TYPESCRIPT,
    ".rb": Language("ruby", ("ruby",)),
    ".pl": Language("perl", ("perl",)),
    ".ps1": Language("pwsh", ("pwsh",)),
}
SCRIPT_SUFFIXES = tuple(_SCRIPTS)

# The further suffixes run only where a skill names such a file as its entrypoint.
BY_SUFFIX = {
    **_SCRIPTS,
    ".mts": _TYPESCRIPT,
    ".cts": _TYPESCRIPT,
    ".zsh": Language("zsh", ("zsh",)),
    ".php": Language("php", ("php",)),
    ".r": Language("Rscript", ("Rscript",)),
}


def language_name(suffix: str) -> str | None:
    """Returns the name of the language that has this suffix, or None for an unknown suffix."""
    language = BY_SUFFIX.get(suffix)
    return language.name if language else None
