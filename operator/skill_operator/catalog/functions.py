"""Skills as function-calling definitions, under names that the models' APIs accept."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import RouteTable
from skill_operator.catalog.descriptions import tool_description

_ACCEPTED = re.compile(r"[-\w]{1,64}", re.ASCII)


def function_name(name: str) -> str:
    if _ACCEPTED.fullmatch(name):
        return name
    stem = re.sub(r"[^-\w]", "-", name, flags=re.ASCII)[:47].rstrip("_")
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:16]}"


class FunctionNames:
    """Finds a skill by its name or its function name, in constant time."""

    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes
        self._shortened: dict[str, ObjectKey] = {}
        """No skill has such a name of its own, since Kubernetes allows no underscore in one."""
        routes.listeners.append(self._route_changed)
        for route in routes:
            self._route_changed(route.key)

    def _route_changed(self, key: ObjectKey) -> None:
        name = self._routes.name_for(key)
        if not self._routes.get(key):
            self._shortened.pop(function_name(name), None)
        elif function_name(name) != name:
            self._shortened[function_name(name)] = key

    def resolve(self, name: str, namespace: str | None = None) -> ObjectKey:
        return self._shortened.get(name) or self._routes.key_for(name, namespace)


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
