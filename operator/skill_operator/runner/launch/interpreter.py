"""Chooses the program that runs a file, and the command with which it checks the file's syntax.

Most skills' files are not executable, so the kernel cannot choose.
"""

import re
import shutil
from pathlib import Path

from .. import inside
from ..errors import Problem
from ..languages import BY_SUFFIX, is_typescript, language_name

PYTHON = ["python"]
_TYPESCRIPT_FOLDER = Path(inside.__file__).with_name("typescript")
TYPESCRIPT = ["--import", (_TYPESCRIPT_FOLDER / "register.mjs").as_uri()]  # options of Node
_RUNS_TYPESCRIPT = {"tsx", "ts-node", "bun"}
_SYNTAX_CHECK = {"sh": "-n", "bash": "-n", "dash": "-n", "zsh": "-n", "node": "--check"}
_COMPILE = """\
import sys
try:
    compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec", dont_inherit=True)
except (SyntaxError, ValueError) as error:
    line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
    sys.exit("%s:%d: %s: %s" % (sys.argv[1], line, type(error).__name__, cause))
"""
# `node --check` passes any file that it only guesses to be a module, so that gets a second check.
_COMPILE_JS = """\
const fs = require("fs"), file = process.argv[1];
const fails = (stdin, ...args) =>
  require("child_process").spawnSync(process.execPath, args, {stdio: [stdin, 1, 2]}).status;
try {
  require("vm").compileFunction(fs.readFileSync(file, "utf8").replace(/^#!.*/, ""));
} catch {
  process.exitCode =
    fails(0, "--check", file) || fails(fs.openSync(file), "--input-type=module", "--check");
}
"""
USE_AN_IMAGE = "Set `image` to an image that has it."


def choose(skill: Path, name: str, path: str) -> list[str]:
    """Returns the words that go before the file's name in its command.

    `PYTHON` stands for the revision's own Python.
    """
    file = skill / name
    first = _first_line(file)
    words = _shebang(first)
    program = Path(words[0]).name if words else ""
    if language_name(file.suffix) == "python" or re.fullmatch(r"python[\d.]*|uv", program):
        return PYTHON
    if first.startswith(b"\x7fELF"):
        return []
    typescript = _holds_typescript(file)
    language = BY_SUFFIX.get(".ts" if typescript else file.suffix.lower())
    choices = [command.split() for command in language.commands] if language else []
    if typescript and program in ("node", "npx", "tsx", "ts-node"):
        # npx would need the network and tsx a socket. Node's flags for TypeScript vary by version.
        flags = words[1:] if program == "node" else []
        choices = [["node", *(flag for flag in flags if _is_plain_flag(flag))], *choices]
    elif words and program != "npx":
        choices = [words, [program, *words[1:]], *choices]
    if not choices:
        raise Problem("Nothing says how to run this file. Start it with a #! line.", name, 1)
    for program, *options in choices:
        if found := shutil.which(program, path=path):
            if Path(found).name == "bun":  # It would run what a caller's bunfig.toml names.
                options = ["--config=/dev/null", *options]
            elif typescript and program == "node":
                options += TYPESCRIPT
            return [found, *options]
    needed = "node" if typescript else Path(choices[0][0]).name
    raise Problem(f"{needed} is needed but not installed. {USE_AN_IMAGE}", name)


def _first_line(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.readline(256).removeprefix(b"\xef\xbb\xbf")


def _shebang(line: bytes) -> list[str]:
    words = line[2:].decode(errors="replace").split() if line.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        return [word for word in words[1:] if word != "-S"]
    return words


def _holds_typescript(file: Path) -> bool:
    if file.suffix:
        return is_typescript(file.suffix)
    return any(Path(word).name in _RUNS_TYPESCRIPT for word in _shebang(_first_line(file)))


def _is_plain_flag(word: str) -> bool:
    return word.startswith("-") and not re.search(r"types|import|loader|require|^-r", word)


def syntax_check(words: list[str], file: Path) -> list[str] | None:
    """Returns the command that parses the file and runs none of it, if there is one."""
    if not words:
        return None
    program, name = words[0], Path(words[0]).name
    if name.startswith(("python", "pypy")):
        return [program, "-I", "-S", "-W", "ignore", "-c", _COMPILE, str(file)]
    if name not in _SYNTAX_CHECK or file.name.endswith(".d.ts"):
        return None
    if _holds_typescript(file):
        compiler = str(_TYPESCRIPT_FOLDER / "compiler.cjs")
        return [program, compiler, str(file)] if name == "node" else None
    if name == "node" and file.suffix not in (".mjs", ".cjs"):
        return [program, "-e", _COMPILE_JS, str(file)]
    # Scripts turn extglob on as they run, which a check never gets to see.
    extra = ["-O", "extglob"] if name == "bash" else []
    return [program, *extra, _SYNTAX_CHECK[name], str(file)]


def syntax_problem(name: str, stderr: str) -> Problem:
    """Finds the line and the cause in what a failed syntax check printed."""
    line = re.search(rf"(?:{re.escape(name)}|\[stdin\]):(?: line)? ?(\d+):? *(.*)", stderr)
    cause = re.search(r"^\w*Error: .*", stderr, re.MULTILINE)
    if cause:
        message = cause[0]
    elif line:
        message = line[2]
    else:
        message = stderr.strip()[-500:]
    return Problem(message, name, int(line[1]) if line else None)
