"""Follows a Python script's imports inside its pod, and prints those that fail.

The skill's own modules are only parsed. Every other module is really imported.
"""

import os
import sys

SKILL = os.path.realpath(os.environ["SKILL_DIR"])


def is_own(path):
    return (os.path.realpath(path) + "/").startswith(SKILL + "/")


# From here on, no real import can reach the skill's code.
OWN_PATH = [folder for folder in sys.path if is_own(folder)]
sys.path[:] = [folder for folder in sys.path if folder not in OWN_PATH]

# ruff: noqa: E402
import ast
import contextlib
import importlib
import platform
import warnings
from importlib.machinery import PathFinder
from pathlib import Path

# An expression is evaluated only if it is made of these, which compute a path or name the system.
PURE_NAMES = {"os": os, "sys": sys, "platform": platform, "Path": Path, "str": str}
PURE_NAMES |= {"pathlib": sys.modules["pathlib"], "TYPE_CHECKING": False}
PURE_ATTRIBUTES = {
    *("path", "dirname", "abspath", "realpath", "normpath", "join", "joinpath", "pardir", "Path"),
    *("parent", "parents", "resolve", "absolute", "platform", "system", "name", "version_info"),
    "startswith",
}
PURE_NODES = (
    *(ast.Name, ast.Attribute, ast.Call, ast.Constant, ast.Subscript, ast.Tuple, ast.Load),
    *(ast.BinOp, ast.Div, ast.Add, ast.Compare, ast.cmpop, ast.UnaryOp, ast.Not),
    *(ast.BoolOp, ast.boolop),
)
CATCHES = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
EXITS = {"sys.exit", "exit", "quit", "os._exit"}
UNKNOWN = object()


class Missing(Exception):
    """Its arguments are a cause and a detail."""


def evaluate(expression, names):
    for node in ast.walk(expression):
        impure = isinstance(node, ast.Attribute) and node.attr not in PURE_ATTRIBUTES
        if impure or not isinstance(node, PURE_NODES):
            return UNKNOWN
    try:
        return eval(ast.unparse(expression), {"__builtins__": {}, **names})
    except Exception:
        return UNKNOWN


def catches(handler):
    return not handler.type or CATCHES & set(
        ast.unparse(handler.type).strip("()").replace(",", " ").split()
    )


def ends_the_program(statement):
    call = getattr(statement, "value", None)
    exits = isinstance(call, ast.Call) and ast.unparse(call.func) in EXITS
    return exits or isinstance(statement, ast.Raise)


def really_import(module, members):
    try:
        with contextlib.redirect_stdout(sys.stderr):
            imported = importlib.import_module(module)
            for member in members:
                if member != "*" and not hasattr(imported, member):
                    importlib.import_module(f"{module}.{member}")
    except ModuleNotFoundError as error:
        name = error.name or module
        raise Missing("python package", name) from None
    except (Exception, SystemExit) as error:
        raise Missing("python package fails", f"{module}: {error!r}"[:200]) from None


class Judge:
    def __init__(self, script):
        self.path = [str(script.parent), *OWN_PATH]
        self.seen = set()
        self.postponed = []
        """Blocks that may run later, each with the names of its module."""
        self.findings = set()

    def judge(self, script):
        self.attempt("start", self.module, script, "__main__")
        while self.postponed:
            block, names = self.postponed.pop(0)
            for statement in block:
                self.attempt("later", self.run, [statement], names)

    def attempt(self, when, action, *arguments):
        try:
            action(*arguments)
        except Missing as missing:
            self.findings.add((when, *missing.args))

    def module(self, file, name):
        if file in self.seen:
            return
        self.seen.add(file)
        try:
            body = ast.parse(file.read_bytes()).body
        except (SyntaxError, ValueError):
            raise Missing("syntax", os.path.relpath(file, SKILL)) from None
        names = PURE_NAMES | {"__file__": str(file), "__name__": name}
        for number, statement in enumerate(body):
            try:
                self.run([statement], names)
            except Missing:
                self.postponed.append((body[number + 1 :], names))
                raise

    def run(self, block, names):
        for statement in block:
            match statement:
                case ast.Import():
                    for alias in statement.names:
                        self.load(alias.name, [])
                case ast.ImportFrom():
                    self.load_from(statement, names)
                case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(ast.Name(id=name)):
                    value = evaluate(statement.value, names) if statement.value else UNKNOWN
                    if isinstance(value, str | Path):
                        names[name] = value
                case ast.Expr(ast.Call(args=[*_, last]) as call):
                    if ast.unparse(call.func).endswith(("sys.path.insert", "sys.path.append")):
                        self.extend_path(evaluate(last, names))
                case ast.If():
                    self.branch(statement, names)
                case ast.Try():
                    self.try_block(statement, names)
                case ast.With() | ast.ClassDef():
                    self.run(statement.body, names)
                case _ if hasattr(statement, "body"):
                    self.postponed.append((statement.body, names))

    def extend_path(self, folder):
        if isinstance(folder, str | Path) and is_own(folder):
            self.path.insert(0, str(folder))

    def branch(self, statement, names):
        test = evaluate(statement.test, names)
        if "sys.path" in ast.unparse(statement):  # A check that a folder exists, or is not on it.
            test = True if test is UNKNOWN else test
        if test is UNKNOWN:
            self.postponed += [(statement.body, names), (statement.orelse, names)]
        else:
            self.run(statement.body if test else statement.orelse, names)

    def try_block(self, statement, names):
        try:
            self.run(statement.body, names)
        except Missing as missing:
            handler = next(filter(catches, statement.handlers), None)
            if not handler or any(map(ends_the_program, handler.body)):
                raise
            self.run(handler.body, names)
            self.findings.add(("later", *missing.args))
        else:
            self.run(statement.orelse, names)
        self.run(statement.finalbody, names)

    def load_from(self, statement, names):
        members = [alias.name for alias in statement.names]
        if not statement.level:
            return self.load(statement.module, members)
        file = Path(names["__file__"])
        if names["__name__"] == "__main__" and "__main__" in file.read_text(errors="replace"):
            raise Missing("own module", f"a relative import in {os.path.relpath(file, SKILL)}")
        folders = [str(file.parents[statement.level - 1])]
        return self.load_own(statement.module or "", members, folders)

    def load(self, module, members):
        top = module.partition(".")[0]
        own = top not in sys.builtin_module_names and PathFinder.find_spec(top, self.path)
        # A folder with no __init__.py gives way to an installed package of its name.
        if own and (own.origin or not PathFinder.find_spec(top)):
            return self.load_own(module, members, self.path)
        try:
            return really_import(module, members)
        except Missing:
            if any(path.stem == top for path in Path(SKILL).rglob(f"{top}.py")):
                raise Missing("own module", module) from None
            raise

    def load_own(self, module, members, folders):
        for part in filter(None, module.split(".")):
            spec = PathFinder.find_spec(part, folders)
            if not spec:
                raise Missing("own module", module)
            folders = list(spec.submodule_search_locations or [])
            if spec.origin:
                self.module(Path(spec.origin), module)
            elif not folders:
                raise Missing("own module", module)
        for member in members:
            if PathFinder.find_spec(member, folders):
                self.load_own(member, [], folders)


warnings.simplefilter("ignore")
judge = Judge(Path(sys.argv[1]))
judge.judge(Path(sys.argv[1]))
for finding in sorted(judge.findings):
    print(*finding, sep="\t")
