"""Turns `--field value` on the command line into a skill's input, by its contract."""

import argparse
import json
from typing import Any, NoReturn

from skill_operator.cli.output import MISUSED, fail
from skill_operator.contract import exact_json
from skill_operator.contract.schema import types_of


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fail(f"{message}\n\n{self.format_help()}", MISUSED)


def _value(schema: dict[str, Any], text: str) -> object:
    """Whatever does not fit is left as text, for the contract to refuse in its own words."""
    try:
        return text if "string" in types_of(schema) else exact_json.loads(text)
    except ValueError:
        return text


def _parser(schema: dict[str, Any]) -> _Parser:
    parser = _Parser(
        usage=argparse.SUPPRESS, add_help=False, allow_abbrev=False, conflict_handler="resolve"
    )
    group = parser.add_argument_group("Inputs of this skill")
    for name, field in schema.get("properties", {}).items():
        kinds = types_of(field)
        facts = ["required"] * (name in schema.get("required", []))
        facts += [f"{key}: {json.dumps(field[key])}" for key in ("enum", "default") if key in field]
        facts += ["repeat it, or give a JSON list"] * ("array" in kinds)
        about = field.get("description", "") + (f" ({'; '.join(facts)})" if facts else "")
        group.add_argument(
            *dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"]),
            dest=name,
            action="append",
            default=argparse.SUPPRESS,
            nargs="?" if "boolean" in kinds else None,
            const="true" if "boolean" in kinds else None,
            metavar="|".join(sorted(kinds)).upper() or "JSON",
            help=about.replace("%", "%%"),
        )
    return parser


def describe(schema: dict[str, Any]) -> str:
    return _parser(schema).format_help()


def parse(schema: dict[str, Any], words: list[str]) -> dict[str, Any]:
    properties = schema.get("properties", {})
    if words and words[0] in properties.get("script", {}).get("enum", []):
        return {"script": words[0], "args": words[1:]}
    fields: dict[str, Any] = {}
    for name, texts in vars(_parser(schema).parse_args(words)).items():
        field = properties[name]
        fields[name] = _value(field, texts[-1])
        if "array" in types_of(field) and (len(texts) > 1 or not isinstance(fields[name], list)):
            fields[name] = [_value(field.get("items", {}), text) for text in texts]
    return fields
