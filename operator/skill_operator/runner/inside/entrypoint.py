"""Runs a file as `python FILE` would.

For a typed skill's entrypoint, it also tells an uncaught exception from `exit(1)`.
"""

# ruff: noqa: PTH123
from __future__ import annotations

import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from . import CRASH_END, CRASH_START, UNCAUGHT

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import TextIO

_SIGINT = 2
_LONGS = range(-sys.maxsize - 1, sys.maxsize + 1)
_getpid, _write = os.getpid, os.write  # A script may replace them.


def main(file: str, path: list[str]) -> None:
    """Runs a spawned call, which ends as any Python program does."""
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for name in shadowed(path):
        del sys.modules[name]
    sys.path[:] = path
    sys.exit(run(file, load(file), sys.argv[4:]))


def shadowed(path: list[str], missing: Iterable[str] = ()) -> list[str]:
    """Lists the modules in whose place a fresh process might find a file of the skill.

    It looks at the loaded ones, and at `missing` ones, for which even a plain folder would do.
    """
    entries = [
        (name.partition(".")[0], f"{folder}/{name}")
        for folder in {path[0], os.environ["SKILL_DIR"]}
        for name in os.listdir(folder)  # noqa: PTH208
        if name.endswith((".py", ".pyc", ".so")) or "." not in name
    ]
    modules = {
        name
        for name, file in entries
        if name in sys.modules
        and (not file.endswith(f"/{name}") or os.access(f"{file}/__init__.py", os.F_OK))
    }
    modules -= {"__main__", *sys.builtin_module_names}
    loaded = [name for name in sys.modules if name.partition(".")[0] in modules]
    return loaded + [name for name, _ in entries if name in missing]


def load(file: str) -> CodeType:
    with open(file, "rb") as source:
        return compile(source.read(), file, "exec", dont_inherit=True)


def new_main(file: str) -> ModuleType:
    """Puts an empty module for the file in the place of `__main__`."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(
        __loader__=SourceFileLoader("__main__", file),
        __annotations__={},
        __builtins__=builtins,
        __file__=file,
        __cached__=None,
    )
    if "__mp_main__" in sys.modules:  # the name under which `multiprocessing` looks for it
        sys.modules["__mp_main__"] = module
    return module


def run(file: str, code: CodeType, arguments: Iterable[str] = (), is_script: bool = False) -> int:
    """Runs the code as `__main__`, and returns the exit status, which is negative for a signal."""
    module = new_main(file)
    sys.argv[:] = [file, *arguments]
    pid, stderr = _getpid(), sys.stderr
    try:
        exec(code, vars(module))
    except SystemExit as request:
        return _status_of(request.code)
    except BaseException as error:
        # The traceback leaves out this function's own frame.
        below = error.__traceback__.tb_next if error.__traceback__ else None
        sys.excepthook(type(error), error.with_traceback(below), below)
        if is_script or _getpid() != pid:
            return -_SIGINT if is_script and type(error) is KeyboardInterrupt else 1
        _report(error, stderr)
        return UNCAUGHT
    return 0


def _status_of(code: object) -> int:
    """Does with the argument of `sys.exit` what Python does: it prints any but a number."""
    if code is None:
        return 0
    if isinstance(code, int):
        number = int.__index__(code)
        return number & 0xFF if number in _LONGS else 0xFF
    try:
        line = f"{code!s}\n"
        if (stderr := getattr(sys, "stderr", None)) is None:
            _write(2, line.encode(errors="backslashreplace"))
        else:
            stderr.write(line)
    except Exception:
        pass
    return 1


def _report(error: BaseException, stderr: TextIO) -> None:
    """Tells the runner the exception's frames and types, as a traceback with nothing else in it."""
    lines, below = [], error.__traceback__
    while below:
        lines.append(f'  File "{below.tb_frame.f_code.co_filename}", line {below.tb_lineno}')
        below = below.tb_next
    types = " ".join("_".join(kind.__name__.split()) for kind in type(error).__mro__)
    lines = ["Traceback (most recent call last):", *lines[-100:], types]
    text = "\n".join(line.replace("\n", " ").replace("\0", " ") for line in lines)
    try:
        stderr.write(CRASH_START.decode() + text + CRASH_END.decode())
        stderr.flush()
    except (OSError, ValueError):  # the skill has closed it, so the runner reads what was printed
        pass
