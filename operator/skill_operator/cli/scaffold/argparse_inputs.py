"""Says what argparse arguments mean as the inputs of a manifest."""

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
_SWITCHES = ("store_true", "store_false", "store_const", "append_const")
_RANGE = re.compile(r"range\((?:(-?\d+), )?(-?\d+)\)")


def inputs(arguments: list[Argument]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for argument in arguments:
        action = argument.options.get("action", "store")
        if action in ("help", "version"):
            continue
        # True must mean "pass the flag", and a dest may say the opposite or be shared.
        shared = sum(other.dest == argument.dest for other in arguments) > 1
        by_flag = shared or action in _SWITCHES[1:]
        name = argument.flag.lstrip("-").replace("-", "_") if by_flag else argument.dest
        while name in found or name in RESERVED:
            name += "_arg"
        found[name] = {"name": name} | _input(argument, action, alone=not shared)
    return list(found.values())


def prose(text: str) -> str:
    """One line, with what would look like a template's placeholder set as code."""
    text = " ".join(text.split())[:MAX_DESCRIPTION]
    return re.sub(r"\{\{[^{}]*\}\}|^<[^<>]*>$|^\{[^{}]*\}$|^(TODO|TBD|FIXME)\b", r"`\g<0>`", text)


def _input(argument: Argument, action: object, *, alone: bool) -> dict[str, Any]:
    options, flag = argument.options, argument.flag
    passing = {"flag": "positional" if argument.positional else flag}
    default = options.get("default")
    # A default in the manifest is passed on every call, which must be the same as not passing it.
    repeatable = alone and not argument.exclusive
    field: dict[str, Any]
    if action in _SWITCHES:
        field, repeatable, default = {"type": "boolean"}, False, None
    elif isinstance(action, Expression) and action.text.endswith("BooleanOptionalAction"):
        field, passing = {"type": "boolean"}, {"flag": f"{flag}/--no-{flag[2:]}"}
    elif action == "count":
        field, repeatable = {"type": "integer", "minimum": 0, "maximum": COUNT_LIMIT}, False
        passing["style"] = "count"
    elif action in ("store", "append", "extend"):
        field = _values(argument, action)
        repeatable &= action == "store"
        if field["type"] == "array" and action != "append" and not argument.positional:
            passing["style"] = "spread"
    else:
        raise _unsupported(argument, "a custom action")

    if argument.selects_subcommand:
        passing["flag"] = "subcommand"
    elif options.get("required") is True or (
        argument.positional and options.get("nargs") not in ("?", "*")
    ):
        field["required"], default = True, None
    description = _help(argument)
    if repeatable and _fits(default, field):
        field["default"] = default
    elif default not in (None, []) and not isinstance(default, Expression):
        description += "" if "default" in description.lower() else f" (default: {default})"
    return field | passing | ({"description": prose(description)} if description.strip() else {})


def _values(argument: Argument, action: object) -> dict[str, Any]:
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
    if nargs not in ("*", "+"):
        raise _unsupported(argument, f"nargs={getattr(nargs, 'text', nargs)}")
    return {"type": "array", "items": item} | ({"min_items": 1} if nargs == "+" else {})


def _fits(value: Any, field: dict[str, Any]) -> bool:
    if field["type"] == "array":
        return (
            isinstance(value, list)
            and field.get("min_items", 1) <= len(value) <= field.get("max_items", math.inf)
            and all(_fits(each, field["items"]) and str(each)[:1] != "-" for each in value)
        )
    if type(value) not in _VALUES[field["type"]] or value not in field.get("enum", [value]):
        return False
    if isinstance(value, str):
        return value != "--"
    low, high = field.get("minimum", -math.inf), field.get("maximum", math.inf)
    return bool(low <= value <= high and abs(value) != math.inf)


def _help(argument: Argument) -> str:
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
