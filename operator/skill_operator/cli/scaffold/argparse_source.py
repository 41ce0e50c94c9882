"""Finds the arguments that a script declares with argparse, from its syntax alone."""

import ast
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_PROSE = ("help", "description")
_BY_HAND = "Write the manifest by hand, or keep it as a script skill."


class UnsupportedScript(Exception):
    """The script's arguments cannot become a manifest, because of the code at `line`."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Expression:
    """An expression whose value only running the script would tell."""

    text: str


@dataclass(frozen=True)
class Argument:
    line: int
    names: list[str]
    options: dict[str, Any]
    """The keywords of `add_argument`, each a plain value or `Expression`."""
    exclusive: bool = False
    """True for a member of a mutually exclusive group."""
    selects_subcommand: bool = False

    @property
    def positional(self) -> bool:
        return not self.names[0].startswith("-")

    @property
    def flag(self) -> str:
        return next((name for name in self.names if name.startswith("--")), self.names[0])

    @property
    def dest(self) -> str:
        dest = self.options.get("dest")
        return dest if isinstance(dest, str) else self.flag.lstrip("-").replace("-", "_")


@dataclass(eq=False)
class Parser:
    description: str = ""
    arguments: list[Argument] = field(default_factory=list)
    parents: list["Parser"] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    subcommands: dict[str, "Parser"] = field(default_factory=dict)

    def declared(self) -> list[Argument]:
        """Returns its parents' arguments and its own, with `set_defaults` applied."""
        found = [each for parent in self.parents for each in parent.declared()] + self.arguments
        for argument in found:
            if argument.dest in self.defaults:
                argument.options["default"] = self.defaults[argument.dest]
        return found


class _Handle(NamedTuple):
    """What a variable holds that arguments can be added to: a parser, or one of its groups."""

    parser: Parser
    exclusive: bool = False


def parse(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, cause = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        raise UnsupportedScript(line, f"This is not valid Python: {cause}.") from None


def read(source: bytes, subcommand: str | None = None) -> Parser:
    """Returns a script's description and arguments, with those of one subcommand if it has any."""
    module = parse(source)
    reader = _Reader(module)
    try:
        reader.visit(module)
    except RecursionError:
        raise UnsupportedScript(1, f"The code is nested too deeply to read. {_BY_HAND}") from None
    root = reader.root()
    description, arguments = root.description, root.declared()
    if subcommand and not root.subcommands:
        raise UnsupportedScript(1, "The script has no subcommands.")
    if root.subcommands:
        if subcommand not in root.subcommands:
            choices = f"Choose one with --subcommand: {', '.join(root.subcommands)}."
            raise UnsupportedScript(1, f"The script has subcommands. {choices}")
        chosen = root.subcommands[subcommand]
        if chosen.subcommands:
            raise UnsupportedScript(1, f"{subcommand} has subcommands of its own. {_BY_HAND}")
        for each in arguments:
            if each.positional or each.options.get("nargs") in ("*", "+"):
                raise UnsupportedScript(
                    each.line, f"{each.flag} can swallow the subcommand. {_BY_HAND}"
                )
        options = {"choices": [subcommand], "default": subcommand}
        selector = Argument(1, ["subcommand"], options, selects_subcommand=True)
        arguments += [selector, *chosen.declared()]
        description = chosen.description or description
    if not arguments:
        raise UnsupportedScript(1, "The script declares no arguments. Keep it as a script skill.")
    summary = (ast.get_docstring(module) or "").split("\n\n")[0]
    return Parser(description or summary, arguments)


class _Reader(ast.NodeVisitor):
    """Follows parsers and groups through the variables that hold them, in source order."""

    def __init__(self, module: ast.Module) -> None:
        nodes = list(ast.walk(module))
        # A name that is assigned once, and is no parameter anywhere, counts as a constant.
        stores = Counter(
            node.arg if isinstance(node, ast.arg) else node.id
            for node in nodes
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )
        self._constants = {
            target.id: node.value
            for node in module.body
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
            for target in _targets(node)
            if isinstance(target, ast.Name) and stores[target.id] == 1
        }
        self._functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        self._handles: dict[str, _Handle] = {}
        """What each variable holds, as far as the source has been read."""
        self._parsers: dict[Parser, int] = {}
        """Each ArgumentParser, with the line that creates it."""
        self._unassigned = {node for node in nodes if _callee(node) == "add_argument"}
        """The calls of `add_argument` whose parser is not yet known."""
        self._entered: set[str] = set()
        """The functions that are being read, so that a recursive one is read once."""

    def root(self) -> Parser:
        """Returns the script's one top-level parser.

        Raises UnsupportedScript if that is unclear.
        """
        everyone = [each for top in self._parsers for each in (top, *top.subcommands.values())]
        parents = {parent for each in everyone for parent in each.parents}
        roots = [each for each in self._parsers if each not in parents]
        if not roots:
            raise UnsupportedScript(1, f"The script creates no argparse.ArgumentParser. {_BY_HAND}")
        if len(roots) > 1:
            raise UnsupportedScript(self._parsers[roots[1]], f"This is a second parser. {_BY_HAND}")
        if self._unassigned:
            line = min(getattr(call, "lineno", 1) for call in self._unassigned)
            raise UnsupportedScript(
                line, f"It is unclear which parser gets this argument. {_BY_HAND}"
            )
        return roots[0]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        # A parameter is not the variable of the same name outside.
        parameters = {each.arg for each in node.args.args} & self._handles.keys()
        hidden = {name: self._handles.pop(name) for name in parameters}
        self.generic_visit(node)
        self._handles |= hidden

    def visit_Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        if node.value and (held := self._follow(node.value)):
            self._handles |= {ast.unparse(target): held for target in _targets(node)}

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit_Assign(node)

    def visit_Call(self, node: ast.Call) -> None:
        self._follow(node)

    def _follow(self, node: ast.expr) -> _Handle | None:
        """Applies an expression's argparse calls, and returns the parser or group that it gives."""
        if not isinstance(node, ast.Call):
            self.generic_visit(node)
            named = isinstance(node, ast.Name | ast.Attribute)
            return self._handles.get(ast.unparse(node)) if named else None
        method = _callee(node)
        if method == "ArgumentParser":
            parser = self._new_parser(node)
            self._parsers[parser] = node.lineno
            return _Handle(parser)
        held = self._follow(node.func.value) if isinstance(node.func, ast.Attribute) else None
        if not held:
            self._enter(node)
            return None
        parser = held.parser
        if method in ("add_argument_group", "add_subparsers"):
            return held
        if method == "add_mutually_exclusive_group":
            return _Handle(parser, exclusive=True)
        if method == "add_parser":
            name = self._names(node)[0]
            return _Handle(parser.subcommands.setdefault(name, self._new_parser(node)))
        if method == "set_defaults":
            parser.defaults |= self._options(node)
        elif method == "add_argument":
            self._unassigned.discard(node)
            argument = Argument(node.lineno, self._names(node), self._options(node), held.exclusive)
            parser.arguments.append(argument)
        return None

    def _enter(self, call: ast.Call) -> None:
        """Reads a function that is handed a parser, as it may add arguments to it."""
        given = [*enumerate(call.args), *((each.arg, each.value) for each in call.keywords)]
        passed = {key: held for key, value in given if (held := self._follow(value))}
        name = _callee(call)
        if not passed or name in self._entered:
            return
        function = self._functions.get(name)
        if not function:
            raise UnsupportedScript(
                call.lineno, f"{name}() may add arguments elsewhere. {_BY_HAND}"
            )
        parameters = [each.arg for each in function.args.args if each.arg != "self"]
        outer = dict(self._handles)
        for index, parameter in enumerate(parameters):
            if held := passed.get(index) or passed.get(parameter):
                self._handles[parameter] = held
        self._entered.add(name)
        self.generic_visit(function)
        self._entered.remove(name)
        self._handles = outer

    def _new_parser(self, call: ast.Call) -> Parser:
        options = self._options(call)
        if options.get("fromfile_prefix_chars") or options.get("prefix_chars", "-") != "-":
            message = f"With these prefix characters, a value could become a flag. {_BY_HAND}"
            raise UnsupportedScript(call.lineno, message)
        texts = (options.get(key) for key in ("description", "help"))
        parser = Parser(next((text for text in texts if isinstance(text, str)), ""))
        for parents in (each.value for each in call.keywords if each.arg == "parents"):
            for parent in getattr(parents, "elts", [parents]):
                held = self._follow(parent)
                if not held:
                    message = f"A parent is built elsewhere. {_BY_HAND}"
                    raise UnsupportedScript(call.lineno, message)
                parser.parents.append(held.parser)
        return parser

    def _names(self, call: ast.Call) -> list[str]:
        names = [self._value(each) for each in call.args]
        spelled = names and all(isinstance(name, str) for name in names)
        if not spelled or any(each.arg is None for each in call.keywords):
            raise UnsupportedScript(call.lineno, f"This argument is built at run time. {_BY_HAND}")
        return names

    def _options(self, call: ast.Call) -> dict[str, Any]:
        return {
            each.arg: self._text(each.value) if each.arg in _PROSE else self._value(each.value)
            for each in call.keywords
            if each.arg
        }

    def _text(self, node: ast.expr) -> Any:
        """Returns prose, with `…` for each part of an f-string that is unknown."""
        if not isinstance(node, ast.JoinedStr):
            return self._value(node)
        parts = (
            self._value(p.value if isinstance(p, ast.FormattedValue) else p) for p in node.values
        )
        return "".join("…" if isinstance(part, Expression) else str(part) for part in parts)

    def _value(self, node: ast.expr) -> Any:
        """Returns the value of a literal or a module's constant, and else an Expression."""
        try:
            # A list may be filled in later, unless its name says that it is a constant.
            constant = self._constants.get(node.id) if isinstance(node, ast.Name) else None
            if isinstance(constant, ast.Constant | ast.Tuple) or (
                isinstance(constant, ast.List | ast.Set) and ast.unparse(node).isupper()
            ):
                node = constant
            value = ast.literal_eval(node)
        except (ValueError, TypeError):
            return Expression(ast.unparse(node))
        if isinstance(value, set):
            return sorted(value, key=repr)
        return list(value) if isinstance(value, tuple) else value


def _targets(node: ast.Assign | ast.AnnAssign) -> list[ast.expr]:
    return node.targets if isinstance(node, ast.Assign) else [node.target]


def _callee(node: ast.AST) -> str:
    """Returns the last name of the function that a node calls, or "" if it calls none."""
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", None) or getattr(function, "id", ""))
