"""Turns `--field value` on the command line into a skill's input, by its contract."""

import argparse
import json
from typing import Any, NoReturn

from skill_operator.cli.output import USAGE_ERROR, fail
from skill_operator.contract import exact_json
from skill_operator.contract.schema.json_schema import types_of


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        fail(f"{message}\n\n{self.format_help()}", USAGE_ERROR)


def _parse_value(schema: dict[str, Any], text: str) -> object:
    """Parses one value by its schema. What does not fit stays text, for the contract to refuse."""
    try:
        return text if "string" in types_of(schema) else exact_json.loads(text, unique_keys=True)
    except exact_json.RepeatedKey as error:
        fail(f"cannot read a value as JSON: {error}", USAGE_ERROR)
    except ValueError:
        return text


def _help(field: dict[str, Any], *, required: bool) -> str:
    facts = ["required"] if required else []
    facts += [f"{word}: {json.dumps(field[word])}" for word in ("enum", "default") if word in field]
    if "array" in types_of(field):
        facts.append("repeat it, or give a JSON list")
    text: str = field.get("description", "")
    if facts:
        text += f" ({'; '.join(facts)})"
    return text.replace("%", "%%")  # argparse reads the text as a format string.


def _parser(schema: dict[str, Any]) -> _Parser:
    parser = _Parser(
        usage=argparse.SUPPRESS, add_help=False, allow_abbrev=False, conflict_handler="resolve"
    )
    group = parser.add_argument_group("Inputs of this skill")
    for name, field in schema.get("properties", {}).items():
        kinds = types_of(field)
        flags = [f"--{name.replace('_', '-')}"]
        if "_" in name:
            flags.append(f"--{name}")
        group.add_argument(
            *flags,
            dest=name,
            action="append",
            default=argparse.SUPPRESS,
            nargs="?" if "boolean" in kinds else None,
            const="true" if "boolean" in kinds else None,
            metavar="|".join(sorted(kinds)).upper() or "JSON",
            help=_help(field, required=name in schema.get("required", [])),
        )
    return parser


def describe(schema: dict[str, Any]) -> str:
    return _parser(schema).format_help()


def parse(schema: dict[str, Any], words: list[str]) -> dict[str, Any]:
    """Reads `--field value` options, or the name of a script followed by its arguments."""
    properties = schema.get("properties", {})
    if words and words[0] in properties.get("script", {}).get("enum", []):
        return {"script": words[0], "args": words[1:]}
    has_command = any(word.partition("=")[0] == "--command" for word in words)
    if has_command and "script" in properties and "command" not in properties:
        fail("--command needs --shell or, on a cluster, a skill with `shell: true`", USAGE_ERROR)
    fields: dict[str, Any] = {}
    for name, texts in vars(_parser(schema).parse_args(words)).items():
        field = properties[name]
        value = _parse_value(field, texts[-1])
        is_one_json_list = len(texts) == 1 and isinstance(value, list)
        if "array" in types_of(field) and not is_one_json_list:
            value = [_parse_value(field.get("items", {}), text) for text in texts]
        fields[name] = value
    return fields
