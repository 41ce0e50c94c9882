"""Tells the library modules among a skill's scripts, which would do nothing if they were run.

Where there is doubt, a file stays a script.
"""

import ast
import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from skill_operator.contract.definition import Files
from skill_operator.contract.limits import MAX_IMPORTS, MAX_LIBRARY, MAX_PARSED
from skill_operator.loader.dependencies import node_imports, python_imports
from skill_operator.loader.dependencies.own_modules import names_in
from skill_operator.loader.dependencies.programs import Program

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)
_SET_UP = re.compile(
    r"sys\.path\.\w+|(logging|warnings)\.(basicConfig|filterwarnings|simplefilter)|matplotlib\.use"
    r"|load_dotenv|\w+\.(setLevel|addHandler)|_?[A-Z][A-Z_]+\.(update|append|extend|add)"
)
"""The calls with which a module prepares itself, and which do no work of their own."""
_COMMAND = re.compile(r"\b(?:python3?|uv run|node|tsx|bun|deno run) +(\S{1,600}+)")
_EXPORTS = re.compile(r"(?m)^(?:export\b|module\.exports\b|exports\.)")
_NODE_WORK = re.compile(
    r"(?m)\A#!|process\.(?:argv|stdin)|require\.main|module\.parent|import\.meta\.main"
    r"|(?:Deno|Bun)\.arg|^(?:await|if|for|while|try|switch|new|void)\b|^[;!]?\("
    r"|^(?!require\(|Object\.)[\w$.]++\(|^(?:const|let|var) [^=\n]*+= await (?!import\b)"
)


def find(files: Files, programs: dict[str, Program], scripts: list[str], document: str) -> set[str]:
    """Returns the scripts that are libraries. One that `document` tells how to run is not."""
    commands = _COMMAND.findall(files[document].decode(errors="replace"))
    run = {posixpath.basename(word).strip("\"'`.,;)") for word in commands}
    candidates = [
        programs[path]
        for path in scripts
        if path in programs and posixpath.basename(path) not in run
    ]
    return {*_in_python(files, programs, candidates), *_in_node(programs, candidates)}


def _in_python(
    files: Files, programs: dict[str, Program], candidates: list[Program]
) -> Iterator[str]:
    imported: set[str] | None = None
    room = MAX_PARSED
    for program in candidates:
        path, text = program.path, program.text
        if not path.endswith(".py") or "__main__" in text or len(text) > min(room, MAX_LIBRARY):
            continue
        room -= len(text)
        statements = list(_run_on_import(program.tree))
        if not any(isinstance(each, _DEFINITIONS) for each in statements):
            continue
        if not all(map(_only_prepares, statements)):
            continue
        # `x = f()` may be a module's logger or a script's whole work, so its use decides.
        in_package = posixpath.join(posixpath.dirname(path), "__init__.py") in files
        if not in_package and any(map(_assigns_a_result, statements)):
            imported = _python_names(programs) if imported is None else imported
            if posixpath.basename(path).removesuffix(".py") not in imported:
                continue
        yield path


def _python_names(programs: dict[str, Program]) -> set[str]:
    texts = (each.text for each in programs.values() if each.interpreter == "python")
    imports = (found for text in texts for found in python_imports.in_python(text))
    return {name for found in islice(imports, MAX_IMPORTS) for name in names_in(found)}


def _run_on_import(module: ast.Module) -> Iterator[ast.stmt]:
    """Yields the top-level statements, with those inside `if` and `try` in the place of these."""
    pending = list(module.body)
    while pending:
        match statement := pending.pop():
            case ast.If(_, body, orelse):
                pending += [*body, *orelse]
            case ast.Try(body, _, orelse, final):  # Its handlers only report a failed import.
                pending += [*body, *orelse, *final]
            case _:
                yield statement


def _only_prepares(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function)):
            return bool(_SET_UP.fullmatch(_dotted(function)))
        case ast.Expr(ast.Constant()) | ast.Import() | ast.ImportFrom() | ast.Pass():
            return True
    return isinstance(statement, _DEFINITIONS)


def _dotted(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def _assigns_a_result(statement: ast.stmt) -> bool:
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
    return is_assignment and any(isinstance(node, ast.Call) for node in ast.walk(statement))


def _in_node(programs: dict[str, Program], candidates: list[Program]) -> Iterator[str]:
    targets = (
        posixpath.join(posixpath.dirname(program.path), specifier)
        for program in programs.values()
        if program.interpreter == "node"
        for specifier, _ in node_imports.specifiers(program.text)
        if specifier.startswith(".")
    )
    imported = {_module(posixpath.normpath(path)) for path in islice(targets, MAX_IMPORTS)}
    for program in candidates:
        if program.path.endswith(".d.ts") or (
            program.interpreter == "node"
            and _module(program.path) in imported
            and _EXPORTS.search(program.text)
            and not _NODE_WORK.search(program.text)
        ):
            yield program.path


def _module(path: str) -> str:
    """Returns a path without what an import may leave out. TypeScript writes `a.js` for `a.ts`."""
    return re.sub(r"(/index)?(\.[cm]?[jt]sx?)?$", "", path)
