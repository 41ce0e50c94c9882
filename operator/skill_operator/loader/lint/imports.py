"""Warns of the imports that nothing provides, neither a declaration nor the platform."""

import ast
import re
from collections.abc import Iterator

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.dependencies import node_imports
from skill_operator.loader.dependencies.distributions import installed_name, known_modules
from skill_operator.loader.dependencies.programs import Program
from skill_operator.loader.lint.programs import programs_of
from skill_operator.loader.load import Draft

_GONE_BY_3_13 = (
    "aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 mailcap "
    "msilib nis nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib"
)
"""The Python that runs lint may still have these, and the default runtime does not."""
_BUILT_INTO_NODE = (
    "assert async_hooks buffer child_process cluster console constants crypto dgram "
    "diagnostics_channel dns domain events fs http http2 https inspector module net os path "
    "perf_hooks process punycode querystring readline repl stream string_decoder sys timers tls "
    "trace_events tty url util v8 vm wasi worker_threads zlib"
)


def check(draft: Draft, report: Report) -> None:
    settings = draft.configuration.settings
    if settings and not settings.image:
        programs = list(programs_of(draft))
        _check_python(draft, programs, report)
        _check_node(draft, programs, report)


def _check_python(draft: Draft, programs: list[Program], report: Report) -> None:
    """Warns once of each module, since one fix mends every import of it."""
    missing = {each.module: each for each in draft.packages.imports if not each.supplied}
    own = {part.removesuffix(".py") for path in draft.files for part in path.split("/")}
    wanted = missing.keys() | (set(_GONE_BY_3_13.split()) - own - known_modules().keys())
    for program in programs:
        # A look at the text saves parsing the programs that import nothing missing.
        words = set(re.findall(r"\w+", program.text)) if program.interpreter == "python" else ()
        if not any(module.partition(".")[0] in words for module in wanted):
            continue
        for dotted, line in _needed_imports(program.tree):
            if (module := installed_name(dotted)) not in wanted:
                continue
            wanted.remove(module)
            if module in missing and (distribution := missing[module].distribution):
                fix = f"Add the line {distribution!r} to requirements.txt."
            else:
                fix = "Add a line with the name of its package to requirements.txt."
            message = f"The default runtime has no module {quote(module)}. {fix}"
            report.warning(Place(program.path, line), "import", message)


def _needed_imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Yields each imported name with its line, but for those that the program can do without."""
    pending = [node]
    while pending:
        node = pending.pop()
        match node:
            case ast.Import(names):
                yield from ((each.name, node.lineno) for each in names)
            case ast.ImportFrom(str(module), names, 0):
                yield from ((f"{module}.{each.name}", node.lineno) for each in names)
            case ast.Try() if any(map(_does_without, node.handlers)):
                pass
            case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING")):
                pending += node.orelse
            case _:
                inner = [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr)]
                pending += reversed(inner)


def _does_without(handler: ast.ExceptHandler) -> bool:
    """Tells whether a handler catches a failed import and lets the program go on."""
    caught = ast.unparse(handler.type) if handler.type else "ImportError"
    gives_up = re.search(r"(?m)^raise\b|\bexit\(", ast.unparse(handler.body[-1]))
    return bool(re.search("ImportError|ModuleNotFoundError", caught)) and not gives_up


def _check_node(draft: Draft, programs: list[Program], report: Report) -> None:
    provided = {*_BUILT_INTO_NODE.split(), *draft.packages.npm}
    # tsconfig.json can make any folder of the skill the start of an import.
    provided |= {part for path in draft.files for part in path.split("/")[:-1]}
    for program in programs:
        if program.interpreter != "node" or node_imports.is_tooling(program.path):
            continue
        lines = program.text.split("\n")
        for specifier, line in node_imports.specifiers(program.text):
            if lines[line - 1].startswith((" ", "\t", "try")):
                continue  # The program may do without what it imports in a block.
            package = node_imports.package_of(specifier)
            if package not in provided and re.fullmatch(r"(@\w[-.\w]*/)?\w[-.\w]*", package):
                provided.add(package)
                message = (
                    f"The default runtime has no package {quote(package)}. Add "
                    f'\'"{package}": "*"\' to the dependencies in package.json.'
                )
                report.warning(Place(program.path, line), "import", message)
