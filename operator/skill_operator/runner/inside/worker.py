"""A long-lived process that runs the entrypoint once for each call, and keeps what it imports."""

# ruff: noqa: PTH123, SIM115
from __future__ import annotations

import _ast as ast
import gc
import io
import marshal
import os
import sys

from . import CALL_HEADERS, NUMBER, entrypoint, startup_report, streams
from .imports import Imports


def main(file: str, path: list[str]) -> None:
    os.set_inheritable(3, False)
    channel = open(3, "rb")
    sys.argv[:] = [file]
    stdout, stderr = streams.Stream(os.dup(1), "<stdout>"), streams.Stream(2, "<stderr>")
    os.dup2(2, 1)  # child processes write logs
    streams.install(stderr, stderr)  # and so do imports, and the log handlers that they set up
    problems = Imports(file, path).problems
    for name in entrypoint.shadowed(path):
        del sys.modules[name]
    sys.path[:] = path
    if not problems:
        _import_ahead(file)
    streams.install(stdout, stderr)
    os.write(3, startup_report(problems, None))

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
        status = entrypoint.run(file, code)
        streams.install(stdout, stderr)
        stderr.marked = True
        os.write(3, NUMBER.pack(status))
    os._exit(0)


def _import_ahead(file: str) -> None:
    """Runs the imports at the top of the entrypoint.

    Loading a model then counts toward the start, and not toward the first call's timeout.
    """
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
