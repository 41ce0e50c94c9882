"""Checks an entrypoint's syntax and imports, and loads those that are safe to load early.

No file of the skill is run. Loading stops at the first statement that could change what a later
import does, such as setting a variable or extending the path.
"""

# ruff: noqa: PTH123
from __future__ import annotations

import _ast as ast  # `ast` itself would bring half a megabyte that is never used again
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from collections.abc import Callable

# Python shows a DeprecationWarning only to `__main__`, so imports are made in its name.
_IMPORT = compile("__import__(name, fromlist=members)", "<import>", "eval")


def load(name: str, members: list[str]) -> bool:
    """Imports a module with its members."""
    module = eval(_IMPORT, {"__name__": "__main__", "name": name, "members": members})
    for member in members:
        if member != "*" and not hasattr(module, member):
            raise ImportError(f"cannot import name {member!r} from {name!r}")
    return True


class Imports:
    """Walks an entrypoint and the skill's modules that it imports, and collects `problems`.

    Loading also stops once `load` returns False.
    """

    def __init__(
        self, entrypoint: str, path: list[str], load: Callable[[str, list[str]], bool] = load
    ) -> None:
        self.sources: dict[str, bytes] = {}  # by file
        self.problems: list[tuple[str, str, int | None]] = []
        self._skill = os.environ["SKILL_DIR"]
        self._local = [path[0], self._skill]
        self._load, self._loading = load, True
        self._path_changed = False
        self._visit(entrypoint, "")

    def _visit(self, file: str, package: str) -> None:
        if file in self.sources:
            return
        with open(file, "rb") as opened:
            source = self.sources[file] = opened.read()
        try:
            compile(source, file, "exec", dont_inherit=True)
            tree = compile(source, file, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            cause = f"{type(error).__name__}: {getattr(error, 'msg', error)}"
            self._report(cause, file, getattr(error, "lineno", None))
            return
        assert isinstance(tree, ast.Module)
        self._block(tree.body, file, package)

    def _block(self, body: list[ast.stmt], file: str, package: str) -> None:
        for node in body:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                self._statement(node, file, package)
            elif self._loading and isinstance(node, ast.Try):
                self._try(node, file, package)
            elif not _inert(node):
                self._stop_loading(file)

    def _try(self, node: ast.Try, file: str, package: str) -> None:
        """Follows the imports in a `try` until one fails, which the file deals with by itself."""
        known = len(self.problems)
        for inner in node.body + node.orelse + node.finalbody:
            self._block([inner], file, package)
            if self.problems[known:] or not self._loading:
                del self.problems[known:]
                self._stop_loading(file)
                return

    def _stop_loading(self, file: str) -> None:
        self._loading = False
        words = b"sys.path", b"sys.modules", b"sitedir"
        self._path_changed |= any(word in self.sources[file] for word in words)

    def _statement(self, node: ast.Import | ast.ImportFrom, file: str, package: str) -> None:
        names = [alias.name for alias in node.names]
        try:
            if isinstance(node, ast.Import):
                for name in names:
                    self._import(name, [])
            elif node.level and not package:
                raise ImportError("attempted relative import with no known parent package")
            else:
                base = package.rsplit(".", node.level - 1)[0] if node.level else ""
                self._import(".".join(filter(None, [base, node.module])), names)
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            if isinstance(error, ModuleNotFoundError):
                cause += ". Add the file, or name its package in requirements.txt."
            self._report(cause, file, node.lineno)

    def _import(self, name: str, members: list[str]) -> None:
        top = name.partition(".")[0]
        local = top not in sys.builtin_module_names and PathFinder.find_spec(top, self._local)
        # A plain folder of the skill gives way to an installed module of its name.
        if local and (local.origin or not is_installed(top)):
            self._import_local(name, members)
        elif self._loading:
            self._loading = self._load(name, members)
        elif not self._path_changed and not is_installed(top):
            raise ModuleNotFoundError(f"No module named {top!r}")

    def _import_local(self, name: str, members: list[str]) -> None:
        folders, package = self._local, ""
        for part in name.split("."):
            spec = self._enter(package, part, folders)
            if not spec and not self._path_changed:
                raise ModuleNotFoundError(f"No module named {name!r}")
            if not spec or spec.submodule_search_locations is None:
                return
            folders = [f"{folder}/{part}" for folder in folders]
            package = f"{package}.{part}".lstrip(".")
        for member in members:
            self._enter(package, member, folders)

    def _enter(self, package: str, part: str, folders: list[str]) -> ModuleSpec | None:
        spec = PathFinder.find_spec(part, folders)
        if spec and spec.origin and spec.origin.endswith(".py"):
            is_package = spec.submodule_search_locations is not None
            self._visit(spec.origin, f"{package}.{part}".lstrip(".") if is_package else package)
        return spec

    def _report(self, message: str, file: str, line: int | None) -> None:
        self.problems.append((message, file.removeprefix(f"{self._skill}/"), line))


def is_installed(name: str) -> bool:
    return name in sys.modules or any(
        finder.find_spec(name, None) for finder in sys.meta_path if hasattr(finder, "find_spec")
    )


def _inert(node: ast.stmt) -> bool:
    """Says whether a statement cannot change what a later import does."""
    if isinstance(node, ast.Assign) and all(isinstance(name, ast.Name) for name in node.targets):
        return isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
        return not node.decorator_list and not any(isinstance(each, ast.Call) for each in defaults)
    return isinstance(node, ast.Pass)
