"""Skills as function-calling definitions, under names that the models' APIs accept."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from skill_operator.api.names import Key
from skill_operator.api.revision import Revision
from skill_operator.gateway.catalog import tool_description
from skill_operator.gateway.routes import RouteTable

_ACCEPTED = re.compile(r"[-\w]{1,64}", re.ASCII)
_SHORTENED = re.compile(r"[-\w]*[^_]_[0-9a-f]{16}", re.ASCII)
"""No skill is called this, since Kubernetes allows no underscore in a name."""


def function_name(name: str) -> str:
    if _ACCEPTED.fullmatch(name):
        return name
    stem = re.sub(r"[^-\w]", "-", name, flags=re.ASCII)[:47].rstrip("_")
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def resolve(routes: RouteTable, name: str, namespace: str | None = None) -> Key:
    """The skill that has this name, or this function name."""
    if _SHORTENED.fullmatch(name[:65]):
        for route in routes:
            if function_name(routes.name_for(route.key)) == name:
                return route.key
    return routes.key_for(name, namespace)


def _definition(name: str, revision: Revision, schema_key: str) -> dict[str, Any]:
    return {
        "name": function_name(name),
        "description": tool_description(revision),
        schema_key: revision.contract.input_schema,
    }


FORMATS: dict[str, Callable[[str, Revision], dict[str, Any]]] = {
    "openai": lambda name, revision: {
        "type": "function",
        "function": _definition(name, revision, "parameters"),
    },
    "anthropic": lambda name, revision: _definition(name, revision, "input_schema"),
}
