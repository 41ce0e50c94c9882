"""Finds the imports in Python code, and in the Python that Markdown and shell scripts hold.

It reads tokens and builds no syntax tree. That is ten times as fast, and works on fragments and on
the syntax of a newer Python.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NAME = r"[A-Za-z_][\w.]{0,200}+"
_NAMES = rf"{_NAME}(?: +as +\w++)?(?: *+,[ \t]*+(?:\\\n\s*+)?{_NAME}(?: +as +\w++)?){{0,100}}+"
_STATEMENT = (
    rf"from[ \t]++(?P<source>[\w.]{{1,200}}+)[ \t]*+import\b[ \t]*+"
    rf"(?P<members>\([^()]{{0,5000}}+\)|{_NAMES}|\*)?"
    rf"|import[ \t]++(?P<modules>{_NAMES})"
)
_IN_PYTHON = re.compile(
    r"#.*+"
    # A string that is never closed ends with the text or the line, so that no part is read twice.
    r'''|"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:""")?|"(?:[^"\\\n]++|\\[\s\S])*+"?'''
    r"""|'''(?:[^'\\]++|\\[\s\S]|'(?!''))*+(?:''')?|'(?:[^'\\\n]++|\\[\s\S])*+'?"""
    r"|\nif (?:\w+\.)?TYPE_CHECKING:.*+(?:\n[ \t].*+|\n(?=\n|[ \t]))*+"
    rf"""|\b(?:(?:import_module|__import__)\(["'](?P<dynamic>{_NAME})["']|{_STATEMENT})""",
    re.A,
)
_IN_SHELL = re.compile(
    rf"""(?:^|-c ["']|;)[ \t]{{0,40}}+(?:{_STATEMENT})(?=[ \t]*+(?:$|[;#"']))"""
    rf"|\bpython3? -m (?P<dynamic>{_NAME})",
    re.A | re.M,
)
_FENCE = re.compile(r"[ \t>]*+(?P<marks>`{3,}+|~{3,}+)[ \t]*+(?P<language>\w*+)[^`]*")
_PYTHON_BLOCKS = {"python", "py", "python3"}
_SHELL_BLOCKS = {"", "bash", "sh", "shell", "zsh", "console"}


@dataclass(frozen=True)
class Import:
    module: str
    """Its dotted name, which starts with a dot if it is relative."""
    members: tuple[str, ...]
    """The names after `from MODULE import`, each of which may be a module too."""
    line: int

    @property
    def candidates(self) -> list[str]:
        """The longest dotted names that it may load."""
        return [f"{self.module}.{member}" for member in self.members] or [self.module]


def in_python(text: str, first_line: int = 1) -> Iterator[Import]:
    return _imports(_IN_PYTHON, text if "import" in text else "", first_line)


def in_shell(text: str, first_line: int = 1) -> Iterator[Import]:
    """Yields what a shell script imports through `python -c`, `python -m` or a here-document."""
    return _imports(_IN_SHELL, text if "python" in text else "", first_line)


def code_blocks(markdown: str) -> Iterator[tuple[bool, str, int]]:
    """Yields each fenced block of Python or shell: whether it is Python, its text and its line."""
    lines = markdown.split("\n")
    opening, start = None, 0
    for index, line in enumerate([*lines, "`" * 20]):
        if not (fence := _FENCE.fullmatch(line)):
            continue
        if not opening:
            opening, start = fence, index + 1
        elif not fence["language"] and fence["marks"].startswith(opening["marks"]):
            language = opening["language"].lower()
            if language in _PYTHON_BLOCKS | _SHELL_BLOCKS:
                yield language in _PYTHON_BLOCKS, "\n".join(lines[start:index]), start + 1
            opening = None


def _imports(pattern: re.Pattern[str], text: str, line: int) -> Iterator[Import]:
    position = 0
    for match in pattern.finditer(text):
        if not match.lastgroup:
            continue
        line += text.count("\n", position, match.start())
        position = match.start()
        if match["source"]:
            yield Import(match["source"], _names(match["members"] or ""), line)
        else:
            for module in _names(match["modules"] or match["dynamic"]):
                yield Import(module, (), line)


def _names(listed: str) -> tuple[str, ...]:
    """Returns the names in a list such as `(a as b, c)`."""
    return tuple(re.findall(rf"(?:^|[,(])[\s\\]*+({_NAME})", re.sub("#.*", "", listed), re.A))
