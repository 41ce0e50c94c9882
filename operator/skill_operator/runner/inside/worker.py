"""A long-lived process that runs the entrypoint once for each call, and keeps what it imports."""

# ruff: noqa: PTH123, SIM115
from __future__ import annotations

import _ast as ast
import _thread
import gc
import io
import marshal
import os
import sys

from . import CALL_HEADERS, NUMBER, entrypoint, greeting
from .imports import Imports

_MAIN = _thread.get_ident()


class _Output(io.TextIOWrapper):
    """A thread may outlive its call, and what it prints must not pass for the next one's result."""

    def write(self, text: str) -> int:
        return super().write(text) if _thread.get_ident() == _MAIN else sys.stderr.write(text)


def main(file: str, path: list[str]) -> None:
    os.set_inheritable(3, False)
    channel = open(3, "rb")
    sys.argv[:] = [file]
    results = os.dup(1)
    os.dup2(2, 1)  # for child processes, for the same reason as for threads
    problems = Imports(file, path).problems
    for name in entrypoint.shadowed(path):
        del sys.modules[name]
    sys.path[:] = path
    if not problems:
        _import_ahead(file)
    sys.stdout.flush()
    os.write(3, greeting(problems, None))

    code = entrypoint.load(file)
    gc.freeze()
    while head := channel.read(NUMBER.size):
        variables, body = marshal.loads(channel.read(NUMBER.unpack(head)[0]))
        for name in CALL_HEADERS.values():
            if name in variables:
                os.environ[name] = variables[name]
            elif name in os.environ:
                del os.environ[name]
        sys.stdin = io.TextIOWrapper(io.BytesIO(body), "utf-8")
        # New each time, since a script may wrap or close them.
        own = _Output(open(results, "wb", closefd=False), "utf-8", line_buffering=True)
        sys.stdout, sys.stderr = own, open(2, "w", errors="backslashreplace", closefd=False)
        status = entrypoint.run(file, code)
        for stream in (own, sys.stdout, sys.stderr):
            if not stream.closed:
                stream.flush()
        os.write(3, NUMBER.pack(status))
    os._exit(0)


def _import_ahead(file: str) -> None:
    """So that loading a model counts toward the start, and not toward the first call's timeout."""
    with open(file, "rb") as source:
        tree = compile(source.read(), file, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    leading: list[ast.stmt] = []
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            leading.append(node)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            break
    tree.body = leading
    exec(compile(tree, file, "exec", dont_inherit=True), {"__name__": "__main__"})
