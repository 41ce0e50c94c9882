"""Turns a script's argparse arguments into the inputs of a manifest."""

import math
import re
from typing import Any

from skill_operator.cli.scaffold.argparse_source import Argument, Expression, UnsupportedScript
from skill_operator.contract.limits import MAX_DESCRIPTION
from skill_operator.loader.formats.flags import RESERVED
from skill_operator.runner.call.flags import COUNT_LIMIT

_TYPES = {Expression("int"): "integer", Expression("float"): "number"}
_VALUES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_CONSTANT_ACTIONS = ("store_false", "store_const", "append_const")
"""The actions, besides `store_true`, whose flag takes no value."""
_RANGE = re.compile(r"range\((?:(-?\d+), )?(-?\d+)\)")


def inputs(arguments: list[Argument]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for argument in arguments:
        action = argument.options.get("action", "store")
        if action in ("help", "version"):
            continue
        # True must mean "pass the flag", and a dest may say the opposite or be shared.
        shared = sum(other.dest == argument.dest for other in arguments) > 1
        by_flag = shared or action in _CONSTANT_ACTIONS
        name = argument.flag.lstrip("-").replace("-", "_") if by_flag else argument.dest
        while name in found or name in RESERVED:
            name += "_arg"
        found[name] = {"name": name} | _input(argument, action, alone=not shared)
    return list(found.values())


def prose(text: str) -> str:
    """Returns text as one line, with backticks around what would look like a placeholder."""
    text = " ".join(text.split())[:MAX_DESCRIPTION]
    return re.sub(r"\{\{[^{}]*\}\}|^<[^<>]*>$|^\{[^{}]*\}$|^(TODO|TBD|FIXME)\b", r"`\g<0>`", text)


def _input(argument: Argument, action: object, *, alone: bool) -> dict[str, Any]:
    """Returns one input without its name. `alone` says that no other argument has its dest."""
    options, flag = argument.options, argument.flag
    passing = {"flag": "positional" if argument.positional else flag}
    default = options.get("default")
    # A default in the manifest is passed on every call, which must be the same as not passing it.
    may_pass_default = alone and not argument.exclusive
    field: dict[str, Any]
    if action == "store_true" or action in _CONSTANT_ACTIONS:
        field = {"type": "boolean"}
        default = None
    elif isinstance(action, Expression) and action.text.endswith("BooleanOptionalAction"):
        field = {"type": "boolean"}
        passing["flag"] = f"{flag}/--no-{flag[2:]}"
    elif action == "count":
        field = {"type": "integer", "minimum": 0, "maximum": COUNT_LIMIT}
        passing["style"] = "count"
        may_pass_default = False
    elif action in ("store", "append", "extend"):
        field = _values(argument, action)
        if action != "store":
            may_pass_default = False
        if field["type"] == "array" and action != "append" and not argument.positional:
            passing["style"] = "spread"
    else:
        raise _unsupported(argument, "a custom action")

    if argument.selects_subcommand:
        passing["flag"] = "subcommand"
    elif _is_required(argument):
        field["required"] = True
        default = None

    description = _help(argument)
    has_default = default not in (None, []) and not isinstance(default, Expression)
    if may_pass_default and _fits(default, field):
        field["default"] = default
    elif has_default and "default" not in description.lower():
        description += f" (default: {default})"
    field |= passing
    if description.strip():
        field["description"] = prose(description)
    return field


def _is_required(argument: Argument) -> bool:
    if argument.options.get("required") is True:
        return True
    return argument.positional and argument.options.get("nargs") not in ("?", "*")


def _values(argument: Argument, action: object) -> dict[str, Any]:
    """Returns the type and constraints of an argument that takes values."""
    kind, nargs = argument.options.get("type"), argument.options.get("nargs")
    item: dict[str, Any] = {
        "type": _TYPES.get(kind, "string") if isinstance(kind, Expression) else "string"
    }
    choices = argument.options.get("choices")
    # Choices are compared after conversion, so with another type they are not what a caller sends.
    plain = kind in (None, Expression("str"), *_TYPES)
    if plain and isinstance(choices, list) and choices and all(_fits(c, item) for c in choices):
        item["enum"] = choices
    elif kind == Expression("int") and (bounds := _RANGE.fullmatch(getattr(choices, "text", ""))):
        item |= {"minimum": int(bounds[1] or 0), "maximum": int(bounds[2]) - 1}
    if nargs in (None, "?"):
        if action == "extend":
            raise _unsupported(argument, "extend without nargs")
        return {"type": "array", "items": item} if action == "append" else item
    if action == "append":
        raise _unsupported(argument, "append with nargs")
    if type(nargs) is int:
        return {"type": "array", "items": item, "min_items": nargs, "max_items": nargs}
    if nargs == "+":
        return {"type": "array", "items": item, "min_items": 1}
    if nargs == "*":
        return {"type": "array", "items": item}
    raise _unsupported(argument, f"nargs={getattr(nargs, 'text', nargs)}")


def _fits(value: Any, field: dict[str, Any]) -> bool:
    """Tells whether a value fits a field, and can be passed on a command line as it is."""
    if field["type"] == "array":
        return (
            isinstance(value, list)
            and field.get("min_items", 1) <= len(value) <= field.get("max_items", math.inf)
            and all(_fits(each, field["items"]) and not str(each).startswith("-") for each in value)
        )
    if type(value) not in _VALUES[field["type"]]:
        return False
    if "enum" in field and value not in field["enum"]:
        return False
    if isinstance(value, str):
        return value != "--"
    low, high = field.get("minimum", -math.inf), field.get("maximum", math.inf)
    return bool(low <= value <= high and abs(value) != math.inf)


def _help(argument: Argument) -> str:
    """Returns an argument's help, with `%(default)s` and the like filled in."""
    text = argument.options.get("help")
    if not isinstance(text, str):
        return ""

    def fill(match: re.Match[str]) -> str:
        value = argument.options.get(match[1], Expression(""))
        return "…" if isinstance(value, Expression) else str(value)

    return re.sub(r"%\((\w+)\)[.\d]*[a-z]", fill, text).replace("%%", "%")


def _unsupported(argument: Argument, what: str) -> UnsupportedScript:
    message = f"{argument.flag} uses {what}, which no input can express. Keep it as a script skill."
    return UnsupportedScript(argument.line, message)
