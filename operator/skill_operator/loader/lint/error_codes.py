"""Checks that the error codes in a skill's programs and those in its table agree."""

import ast
import re
from collections.abc import Iterator

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.contract.schema.checker import Checker, Mismatch
from skill_operator.loader.dependencies.programs import Program
from skill_operator.loader.lint.programs import programs_of
from skill_operator.loader.load import Draft

_RAISED_BY_THE_PLATFORM = re.compile(r"E_SKILL_(00[456]|9\d\d)")
_WORD = re.compile(r"\w(?:[-.:\w]*\w)?", re.A)
_CONSTANT = r"[A-Z][A-Z0-9_]{2,63}"
_AS_ERROR = re.compile(rf"""\berror\\?["']? *: *\\?["']({_CONSTANT})\\?["']""")


def check(draft: Draft, report: Report) -> None:
    table = draft.contract.errors
    if draft.entrypoint not in draft.files or any(
        found.code in ("syntax", "table-row", "error-code", "missing-part")
        for found in report.diagnostics
    ):
        return  # The programs or the table could not be read, so every code would look wrong.
    known_series = {_series(code) for code in table if not code.isdecimal()} | {"E_SKILL_#"}
    found_codes: set[str] = set()
    for program in programs_of(draft):
        for text, line, is_code in _texts(program, set(table)):
            codes = {text} if is_code else set(_AS_ERROR.findall(text))
            words = set(_WORD.findall(text))
            codes |= {word for word in words if _series(word) in known_series}
            for code in sorted(codes - found_codes - table.keys()):
                if not _RAISED_BY_THE_PLATFORM.fullmatch(code):
                    message = f"The code {quote(code)} is not in the error table. Add it there."
                    report.error(Place(program.path, line), "unlisted-code", message)
            found_codes |= codes | (words & table.keys())
    unused = table.keys() - found_codes - _refusals(draft)
    for code, at in _places(draft, unused).items():
        if not _RAISED_BY_THE_PLATFORM.fullmatch(code):
            message = f"No program raises {code}. Raise it, or take it out of the table."
            report.warning(at, "unused-code", message)


def _series(word: str) -> str:
    """Returns a code with `#` for its number.

    A word in the series of a known code is a code too.
    """
    return re.sub(r"\d+$", "#", word)


def _texts(program: Program, table: set[str]) -> Iterator[tuple[str, int, bool]]:
    """Yields each text outside comments, its line, and whether only a code could stand there."""
    if not program.tree.body:
        for number, line in enumerate(program.text.split("\n"), 1):
            yield re.split(r"(?:^|\s)(?:#|//)", line)[0], number, False
        return
    nodes = list(ast.walk(program.tree))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    codes = _used_as_codes(nodes, table)
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            text = str(node.value)
            if node in codes:
                yield text, node.lineno, bool(re.fullmatch(_CONSTANT, text))
            elif isinstance(node.value, str):
                yield text, node.lineno, False
        elif isinstance(node, ast.Attribute) and node.attr in table:
            yield node.attr, node.lineno, False


def _used_as_codes(nodes: list[ast.AST], table: set[str]) -> set[ast.AST]:
    """Finds the nodes that stand where a code does.

    These are the values of an "error" key, and the first arguments of any function that is called
    at least once with a code from the table.
    """
    codes: set[ast.AST] = set()
    first_arguments: dict[str, list[ast.Constant]] = {}
    for node in nodes:
        match node:
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                codes |= {v for k, v in pairs if isinstance(k, ast.Constant) and k.value == "error"}
            case ast.Call(ast.Name(name), [ast.Constant() as first, *_]) if name != "print":
                first_arguments.setdefault(name, []).append(first)
    for arguments in first_arguments.values():
        if any(each.value in table for each in arguments):
            codes.update(arguments)
    return codes


def _refusals(draft: Draft) -> set[str | None]:
    """Returns the codes of the examples that the contract refuses before any program runs."""
    codes: set[str | None] = set()
    try:
        checker = Checker(draft.contract)
    except ValueError:
        return set(draft.contract.errors)
    for example in draft.contract.examples:
        try:
            checker.input(example.input)
        except Mismatch:
            codes.add(example.error)
    return codes


def _places(draft: Draft, codes: set[str]) -> dict[str, Place]:
    """Finds the line that lists each code: one whose first word is that code, "code" aside."""
    if not codes:
        return {}
    places = dict.fromkeys(sorted(codes), Place(draft.contract.document))
    for path in draft.documents.keys:
        for number, line in enumerate(draft.files[path].decode().split("\n"), 1):
            words = [word for word in _WORD.findall(line) if word != "code"]
            if words and words[0] in places:
                places[words[0]] = Place(path, number)
    return places
