"""Finds what a skill's programs need and the default runtime lacks, and commands run by a shell."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.lint.programs import Program, programs_of
from skill_operator.loader.load import Draft

_INTERPRETERS = {None, "python", "sh", "bash", "dash"}
_GONE_BY_3_13 = (
    "aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 mailcap "
    "msilib nis nntplib ossaudiodev pipes smtpd sndhdr spwd sunau telnetlib uu xdrlib"
)
_STANDARD_LIBRARY = sys.stdlib_module_names - set(_GONE_BY_3_13.split())
"""The runtime's Python may be newer than the author's."""
_DISTRIBUTIONS = {
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "pptx": "python-pptx",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
"""Well-known modules that are installed under another name."""
_IMPORT = re.compile(r"(?m)^[ \t]*+(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+))")
_SHELL = re.compile(r"shell *= *True|os\.(?:system|popen)\(")


def check(draft: Draft, report: Report) -> None:
    settings = draft.configuration.settings
    default_runtime = settings is not None and not settings.image
    provided = _names(settings.dependencies.python if settings else [])
    own = {part.removesuffix(".py") for path in draft.files for part in path.split("/")}
    reported: set[str] = set()
    programs = list(programs_of(draft))
    languages = {program.interpreter for program in programs if program.callable}
    # A skill that has Node programs and no Python ones runs on the Node image.
    present = _INTERPRETERS | ({"node"} if "python" not in languages else set())
    for program in programs:
        _check_shell(program, report)
        if default_runtime and program.interpreter == "python":
            _check_imports(program, own, provided, reported, report)
        elif default_runtime and program.callable and program.interpreter not in present:
            message = f"The default runtime has no {quote(program.interpreter)}."
            report.warning(
                Place(program.path), "interpreter", f"{message} Set 'image' to one that has it."
            )


def _check_shell(program: Program, report: Report) -> None:
    for node in ast.walk(program.tree) if _SHELL.search(program.text) else ():
        match node:
            case ast.keyword("shell", ast.Constant(True)):
                how = "shell=True"
            case ast.Attribute(ast.Name("os"), "system" | "popen"):
                how = f"os.{node.attr}"
            case _:
                continue
        message = f"With {how}, a caller's text can become a command. Give subprocess.run a list."
        report.warning(Place(program.path, node.lineno), "shell", message)


def _check_imports(
    program: Program, own: set[str], provided: set[str], reported: set[str], report: Report
) -> None:
    """`told` gathers the modules already reported: one fix mends every import of each."""

    def is_missing(module: str) -> bool:
        if module in _STANDARD_LIBRARY or module in own or module in reported:
            return False
        names = {module.lower(), _DISTRIBUTIONS.get(module, module).split("-python")[0]}
        return not _names(names, whole=True) & provided

    lines = (first or more for first, more in _IMPORT.findall(program.text))
    words = (re.match(r" *(\w*)", part) for line in lines for part in line.split(","))
    if not any(word and word[1] and is_missing(word[1]) for word in words):
        return
    for module, line in _needed_imports(program.tree):
        if is_missing(module):
            reported.add(module)
            report.warning(
                Place(program.path, line),
                "import",
                f"The default runtime has no module {quote(module)}. List its package in "
                "requirements.txt or 'dependencies: {python: [...]}'"
                + (f": {_DISTRIBUTIONS[module]}." if module in _DISTRIBUTIONS else "."),
            )


def _needed_imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Leaves out imports that the program is ready to do without."""
    pending = [node]
    while pending:
        match node := pending.pop():
            case ast.Import(names):
                yield from ((each.name.partition(".")[0], node.lineno) for each in names)
            case ast.ImportFrom(str(module), _, 0):
                yield module.partition(".")[0], node.lineno
            case ast.Try() if any(map(_does_without, node.handlers)):
                pass
            case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(_, "TYPE_CHECKING")):
                pending += node.orelse
            case _:
                inner = [n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr)]
                pending += reversed(inner)


def _does_without(handler: ast.ExceptHandler) -> bool:
    caught = ast.unparse(handler.type) if handler.type else "ImportError"
    gives_up = re.search(r"(?m)^raise\b|\bexit\(", ast.unparse(handler.body[-1]))
    return bool(re.search("ImportError|ModuleNotFoundError", caught)) and not gives_up


def _names(requirements: Iterable[str], *, whole: bool = False) -> set[str]:
    """Package names and, unless `whole`, their words: `psycopg2-binary` gives `psycopg2`."""
    names: set[str] = set()
    for requirement in requirements:
        if found := re.match(r"\s*(\w[-\w.]*)", requirement.lower()):
            words = re.split(r"[-_.]+", found[1])
            names |= {"-".join(words), *([] if whole else [*words, words[0].removeprefix("py")])}
    return names
