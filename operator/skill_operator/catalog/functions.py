"""Describes skills in the function-calling formats of OpenAI and Anthropic."""

from collections.abc import Callable
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.catalog.descriptions import tool_description
from skill_operator.catalog.tool_names import FUNCTION_NAME
from skill_operator.catalog.tool_schemas import tool_input_schema


def _definition(name: str, revision: Revision, schema_field: str) -> dict[str, Any]:
    return {
        "name": FUNCTION_NAME.shorten(name),
        "description": tool_description(revision),
        schema_field: tool_input_schema(revision.contract),
    }


FORMATS: dict[str, Callable[[str, Revision], dict[str, Any]]] = {
    "openai": lambda name, revision: {
        "type": "function",
        "function": _definition(name, revision, "parameters"),
    },
    "anthropic": lambda name, revision: _definition(name, revision, "input_schema"),
}
