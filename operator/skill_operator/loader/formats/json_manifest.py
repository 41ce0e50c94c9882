"""Reads skill.json, a manifest that is written as JSON."""

import json
import re

from skill_operator.contract import yaml_tree
from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.limits import MAX_YAML
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def parse(text: str, start: Place, report: Report) -> Node | None:
    """Returns the object, or None after an error.

    The YAML reader builds the tree, since it knows the lines and refuses a repeated key.
    """
    try:
        if len(text) > MAX_YAML:
            raise TextError(start, f"The file is over {MAX_YAML} characters. Shorten it.")
        if not isinstance(json.loads(text), dict):
            raise TextError(start, 'Expected a JSON object, such as {"name": "greet-v1", ...}.')
        return yaml_tree.read_mapping(_STRING.sub(_as_yaml, text).replace("\t", " "), start)
    except TextError as error:
        report.error(error.at, "json", error.message)
    except json.JSONDecodeError as error:
        message = f"Invalid JSON: {error.msg}. JSON allows no comments and no trailing commas."
        report.error(Place(start.file, error.lineno), "json", message)
    except (ValueError, RecursionError):
        report.error(start, "json", "The JSON is nested too deeply, or has too long a number.")
    return None


def _as_yaml(string: re.Match[str]) -> str:
    """Respells a string, since YAML has no surrogate pairs and takes some characters for breaks."""
    value = json.loads(string[0])
    escaped = re.sub(r'["\\]|[^ -~\xa0-\u2027\u202a-\ud7ff]', _escape, value)
    return f'"{escaped}"'


def _escape(character: re.Match[str]) -> str:
    return f"\\U{ord(character[0]):08x}"
