"""Chooses the program that runs a file, and the command with which it checks the file's syntax.

Most skills' files are not executable, so the kernel cannot choose.
"""

import re
import shutil
from pathlib import Path

from ..errors import Problem
from ..languages import BY_SUFFIX, language_name

PYTHON = ["python"]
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
    with file.open("rb") as opened:
        first = opened.readline(256).removeprefix(b"\xef\xbb\xbf")
    words = first[2:].decode(errors="replace").split() if first.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if word != "-S"]
    program = Path(words[0]).name if words else ""
    if language_name(file.suffix) == "python" or re.fullmatch(r"python[\d.]*|uv", program):
        return PYTHON
    if first.startswith(b"\x7fELF"):
        return []
    language = BY_SUFFIX.get(file.suffix.lower())
    choices = [command.split() for command in language.commands] if language else []
    if words and program != "npx":  # which would need the network
        choices = [words, [program, *words[1:]], *choices]
    if not choices:
        raise Problem("Nothing says how to run this file. Start it with a #! line.", name, 1)
    for program, *options in choices:
        if found := shutil.which(program, path=path):
            return [found, *options]
    raise Problem(f"{Path(choices[0][0]).name} is needed but not installed. {USE_AN_IMAGE}", name)


def syntax_check(words: list[str], file: Path) -> list[str] | None:
    """Returns the command that parses the file and runs none of it, if there is one."""
    if not words:
        return None
    program, name = words[0], Path(words[0]).name
    if name.startswith(("python", "pypy")):
        return [program, "-I", "-S", "-W", "ignore", "-c", _COMPILE, str(file)]
    if name not in _SYNTAX_CHECK or file.suffix.endswith("ts"):
        return None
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
