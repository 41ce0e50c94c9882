"""Explains a failed process to its caller: whether it crashed, the error, and what to change."""

import re
import signal
import sys

from ..config import Config
from ..errors import CallError, CallErrorKind
from ..inside import UNCAUGHT
from ..launch.interpreter import USE_AN_IMAGE
from . import stdout

SKILL_ERROR, TRANSIENT = 1, 75  # the exit statuses with which a skill reports an error itself
_NODE_CRASH = re.compile(r"\nNode\.js v[\d.]+$")
_PYTHON_OUT_OF_MEMORY = re.compile(r"^[\w.]*MemoryError\b.*\Z", re.MULTILINE)
# Python prints no "Traceback" line for a syntax error in the file that it was asked to run.
_UNCAUGHT_EXCEPTION = re.compile(
    r"Traceback \(most recent call last\):$"
    r"|^ +\^+\n(?:Syntax|Indentation|Tab)Error: "
    r"|^Node\.js v[\d.]+$",
    re.MULTILINE,
)
# A shell reports signal N as 128 + N. Programs return the other such statuses by choice.
_SIGNALLED_IN_A_SHELL = {
    128 + signal.Signals[f"SIG{name}"] for name in ("ILL", "ABRT", "BUS", "FPE", "KILL", "SEGV")
}
_NO_PYTHON_MODULE = re.compile(r"No module named '?(\w{1,100}(?:\.\w{1,100}){0,10})")
_NO_PROGRAM = re.compile(r": ([\w.+-]{1,100}): command not found$")
_NO_HOST = re.compile(r"name resolution|Could not resolve host|getaddrinfo E[A-Z]")
_HOST_NAMED = re.compile(r"(?:host[=:]? ?'?|getaddrinfo E\w+ )((?:[-\w]{1,63}\.){1,10}[a-z]{2,63})")
_NO_NPM_PACKAGE = re.compile(
    r"Cannot find (?:module|package) '((?:@[\w.-]{1,100}/)?\w[\w.-]{0,100})['/]", re.ASCII
)


def crashed(status: int, stderr: str) -> bool:
    """Says whether a script or command ended by a signal or by an uncaught exception.

    One that exits with 0 has dealt with any exception that it printed.
    """
    if status < 0 or status in _SIGNALLED_IN_A_SHELL:
        return True
    return status != 0 and bool(_UNCAUGHT_EXCEPTION.search(stderr))


def from_status(status: int, printed: bytearray, stderr: str, config: Config) -> CallError:
    """Returns the error for a process that `printed` this on stdout. `stderr` is already masked."""
    if status == SKILL_ERROR and _NODE_CRASH.search(stderr):
        status = UNCAUGHT
    if status in (SKILL_ERROR, TRANSIENT):
        # A shell entrypoint passes on the status of a Python that could not import a module.
        stderr = f"{stderr}\n{_for_missing_package(stderr, config)}".rstrip()
        return _reported_by_the_skill(status, printed, stderr)

    kind = CallErrorKind.CRASHED
    if status == UNCAUGHT and _PYTHON_OUT_OF_MEMORY.search(stderr):
        kind = CallErrorKind.OUT_OF_MEMORY
    details = f":\n{stderr}" if stderr else "."
    message = f"The skill {_ending(status)}{details}\n{advice(stderr, config)}"
    return CallError(kind, message.rstrip())


def _reported_by_the_skill(status: int, printed: bytearray, stderr: str) -> CallError:
    code, message = stdout.own_error(printed)
    if not message:
        message = stderr or code or f"The skill exited with status {status}."
    if status == SKILL_ERROR:
        return CallError(CallErrorKind.SKILL_ERROR, message, code)
    message = f"The skill failed three times in a row: {message}"
    return CallError(CallErrorKind.TRANSIENT, message, code)


def _ending(status: int) -> str:
    if status == UNCAUGHT:
        return "raised an uncaught exception"
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def advice(stderr: str, config: Config) -> str:
    """Says what to change if a failure's likely cause is a missing package or the sandbox.

    It returns an empty text for any other failure.
    """
    if missing := _for_missing_package(stderr, config):
        return missing
    if "ReferenceError: Bun is not defined" in stderr or "Received protocol 'bun:'" in stderr:
        return f"TypeScript runs on Node.js here, and this code needs Bun itself. {USE_AN_IMAGE}"
    last = stderr.rstrip().rpartition("\n")[2]
    if program := _NO_PROGRAM.search(last):
        return f"The program {program[1]} is not installed. {USE_AN_IMAGE}"
    if not config.network and ("[Errno 1]" in last or _NO_HOST.search(stderr)):
        return _for_no_network(stderr)
    if last.startswith("PermissionError") and ": '" in last:  # one for a connection names no file
        return "A skill may read its own folder, and write only in its workspace and its volumes."
    if last.startswith("FileNotFoundError"):
        return "A call starts in its workspace or `workdir`. The skill's files are in $SKILL_DIR."
    return ""


def _for_no_network(stderr: str) -> str:
    host = _HOST_NAMED.search(stderr)
    grant = f"`network: [{{host: {host[1] if host else 'NAME'}}}]`"
    return (
        f"A skill has no network unless its `permissions` say {grant}, or `network: true`. "
        "`skillctl run --learn` prints what a run needs."
    )


def _for_missing_package(stderr: str, config: Config) -> str:
    # The last one named is the one that stopped the program.
    if modules := _NO_PYTHON_MODULE.findall(stderr):
        return _for_python_module(modules[-1], config.distributions)
    if packages := _NO_NPM_PACKAGE.findall(stderr):
        return (
            f"The npm package {packages[-1]} is not installed. Add this line to `dependencies` "
            f'in the skill\'s package.json: "{packages[-1]}": "*"'
        )
    return ""


def _for_python_module(module: str, distributions: dict[str, str]) -> str:
    missing, parts = f"The Python module {module} is not installed.", module.split(".")
    if parts[0] in sys.stdlib_module_names:
        return f"{missing} This build of Python lacks it, so set `image` to one that has it."
    # `google` is missing for `import google.auth`, and `yaml.cyaml` would be part of `yaml`.
    known = {
        package
        for name, package in distributions.items()
        if all(ours == theirs for ours, theirs in zip(parts, name.split("."), strict=False))
    }
    if known:
        lines = "this line" if len(known) == 1 else "these lines"
        return f"{missing} Add {lines} to the skill's requirements.txt: {', '.join(sorted(known))}"
    return f"{missing} If a package provides it, add that package to the skill's requirements.txt."
