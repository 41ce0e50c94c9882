"""Finds the Python imports of a skill that nothing provides, and the packages that would."""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from skill_operator.contract.definition import Files, UndeclaredImport
from skill_operator.contract.limits import MAX_IMPORTS, MAX_UNDECLARED
from skill_operator.loader.dependencies import distributions, python_imports
from skill_operator.loader.dependencies.own_modules import OwnModules, names_in
from skill_operator.loader.dependencies.programs import Program
from skill_operator.loader.dependencies.python_imports import Import
from skill_operator.loader.dependencies.requirements import package_name

_ALWAYS_THERE = sys.stdlib_module_names | {"__main__", "pip"}
"""The default runtime's Python is the one that runs this, on a cluster and under `serve`."""


@dataclass(frozen=True)
class _Use:
    file: str
    found: Import
    only_if_known: bool
    """True in an example, whose `import myapp` is a placeholder and no fault."""


def find(
    files: Files, programs: dict[str, Program], roots: list[str], declared: list[str]
) -> list[UndeclaredImport]:
    """Returns what `roots` and the modules that they reach import, and nothing provides.

    A root is a program, or a Markdown file whose code blocks count.
    """
    own = OwnModules(files)
    names = set(map(package_name, declared))
    likely = _likely_modules(names)
    undeclared: dict[str, UndeclaredImport] = {}
    uses = list(islice(_uses(programs, roots, own), MAX_IMPORTS))
    # A program's import comes first, since it is the better one to show to the author.
    for use in sorted(uses, key=lambda use: use.only_if_known):
        top = use.found.module.partition(".")[0]
        if not top or top in _ALWAYS_THERE:
            continue
        for module in _installed_names(use.found):
            if module in undeclared or package_name(module) in names:
                continue
            if known := distributions.known_modules().get(module):
                if not names.isdisjoint(known.distributions) or own.shadows(use.found, use.file):
                    continue
            elif use.only_if_known or own.has(top) or package_name(top) in likely:
                continue
            undeclared[module] = UndeclaredImport(
                module=module,
                distribution=known.distributions[0] if known else None,
                supplied=bool(known and known.supplied),
                file=use.file,
                line=use.found.line,
            )
    return sorted(islice(undeclared.values(), MAX_UNDECLARED), key=lambda each: each.module)


def _installed_names(found: Import) -> list[str]:
    """Returns what must be installed. In `from google import genai`, the member decides that."""
    if name := distributions.installed_name(found.module):
        return [name]
    return list(filter(None, map(distributions.installed_name, found.candidates[:20])))


def _uses(programs: dict[str, Program], roots: list[str], own: OwnModules) -> Iterator[_Use]:
    """Yields the imports of the roots, and then those of the skill's modules that they name."""
    queue, queued, followed = list(roots), set(roots), set[str]()
    for path in queue:
        if path not in programs:
            continue
        for use in _uses_in(programs[path]):
            yield use
            for name in sorted(names_in(use.found) - followed):
                followed.add(name)
                queue += [each for each in own.files_named(name) if each not in queued]
                queued.update(own.files_named(name))


def _uses_in(program: Program) -> Iterator[_Use]:
    is_prose = program.path.lower().endswith(".md")
    if is_prose:
        pieces: Iterable[tuple[bool, str, int]] = python_imports.code_blocks(program.text)
    elif program.interpreter in ("python", "bash", "sh"):
        pieces = [(program.interpreter == "python", program.text, 1)]
    else:
        return
    for is_python, text, line in pieces:
        read = python_imports.in_python if is_python else python_imports.in_shell
        libraries = set()
        for found in read(text, line):
            libraries.add(found.module.partition(".")[0])
            yield _Use(program.path, found, only_if_known=is_prose or not is_python)
        for implied in distributions.implied_imports() if libraries else []:
            if implied.library in libraries and (usage := implied.usage.search(text)):
                at = line + text.count("\n", 0, usage.start())
                yield _Use(program.path, Import(implied.module, (), at), only_if_known=True)


def _likely_modules(packages: set[str]) -> set[str]:
    """Returns the names under which packages that the table lacks may be imported.

    These are each package's words: `foo-binary` may give `foo`, and `pybar` may give `bar`. The
    guess only spares the author a warning, and never installs anything.
    """
    words = {word for name in packages for word in name.split("-")}
    trimmed = {re.sub(r"^(python-|py-?)|-(python|py|sdk)$", "", name) for name in packages}
    return words | trimmed | {name.replace("-", "") for name in packages}
