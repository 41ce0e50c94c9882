"""Warns of what a skill's programs need and the default runtime lacks, and of shell commands."""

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
"""Leaves out the removed modules, since the runtime's Python may be newer than this one."""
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
    provided = _provided_names(settings.dependencies.python if settings else [])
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
    if not _SHELL.search(program.text):
        return
    for node in ast.walk(program.tree):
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
    """Warns once of each module that nothing provides.

    `reported` gathers them over all programs, since one fix mends every import of a module.
    """

    def is_missing(module: str) -> bool:
        if module in _STANDARD_LIBRARY or module in own or module in reported:
            return False
        names = {module.lower(), _DISTRIBUTIONS.get(module, module).split("-python")[0]}
        return provided.isdisjoint("-".join(_words(name)) for name in names)

    # A look at the text saves parsing the programs that import nothing missing.
    if not any(map(is_missing, _modules_in_text(program.text))):
        return
    for module, line in _needed_imports(program.tree):
        if is_missing(module):
            reported.add(module)
            package = f": {_DISTRIBUTIONS[module]}" if module in _DISTRIBUTIONS else ""
            message = (
                f"The default runtime has no module {quote(module)}. List its package in "
                f"requirements.txt or 'dependencies: {{python: [...]}}'{package}."
            )
            report.warning(Place(program.path, line), "import", message)


def _modules_in_text(text: str) -> Iterator[str]:
    for from_module, modules in _IMPORT.findall(text):
        for part in (from_module or modules).split(","):
            if name := re.match(r" *(\w+)", part):
                yield name[1]


def _needed_imports(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Yields each imported module with its line, but for those that the program can do without."""
    pending = [node]
    while pending:
        node = pending.pop()
        match node:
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
    """Tells whether a handler catches a failed import and lets the program go on."""
    caught = ast.unparse(handler.type) if handler.type else "ImportError"
    gives_up = re.search(r"(?m)^raise\b|\bexit\(", ast.unparse(handler.body[-1]))
    return bool(re.search("ImportError|ModuleNotFoundError", caught)) and not gives_up


def _provided_names(requirements: Iterable[str]) -> set[str]:
    """Returns the names under which the requirements may be imported.

    These are each package's name and its words: `psycopg2-binary` gives `psycopg2` too, and
    `pyserial` gives `serial`.
    """
    names: set[str] = set()
    for words in filter(None, map(_words, requirements)):
        names |= {"-".join(words), *words, words[0].removeprefix("py")}
    return names


def _words(requirement: str) -> list[str]:
    """Returns the words of the package name with which a requirement starts."""
    name = re.match(r"\s*(\w[-\w.]*)", requirement.lower())
    return re.split(r"[-_.]+", name[1]) if name else []
