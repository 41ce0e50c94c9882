"""Gives each skill a tool name that models' APIs and MCP clients accept.

Agents store these names in prompts and allow-lists, so they must stay the same in every release.
"""

import hashlib
import re
from dataclasses import dataclass

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import RouteTable

_REFUSED_CHARACTER = re.compile(r"[^-\w]", re.ASCII)


@dataclass(frozen=True)
class NameRule:
    """Shortens a name that is too long, or has refused characters, to `STEM_HASH`.

    No skill can take such a name, since Kubernetes allows no underscore in one.
    """

    max_length: int
    hash_length: int
    keep_end: bool
    """Whether the stem is the name's end. Its start may be only the namespace."""

    def shorten(self, name: str) -> str:
        safe = _REFUSED_CHARACTER.sub("-", name)
        if safe == name and len(name) <= self.max_length:
            return name
        room = self.max_length - self.hash_length - 1
        stem = safe[-room:].lstrip("-_") if self.keep_end else safe[:room].rstrip("_")
        return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[: self.hash_length]}"

    def is_shortened(self, name: str) -> bool:
        return bool(re.search(rf"(?<!_)_[0-9a-f]{{{self.hash_length}}}$", name))


FUNCTION_NAME = NameRule(max_length=64, hash_length=16, keep_end=False)

MCP_TOOL_NAME = NameRule(max_length=48, hash_length=8, keep_end=True)
"""Clients allow 64 characters, and spend some on a prefix such as `mcp__skills__`."""


class FunctionNames:
    """Finds a skill by its name or its function name, in constant time."""

    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes
        self._shortened: dict[str, ObjectKey] = {}
        routes.listeners.append(self._route_changed)
        for route in routes:
            self._route_changed(route.key)

    def _route_changed(self, key: ObjectKey) -> None:
        name = self._routes.name_for(key)
        short_name = FUNCTION_NAME.shorten(name)
        if not self._routes.get(key):
            self._shortened.pop(short_name, None)
        elif short_name != name:
            self._shortened[short_name] = key

    def resolve(self, name: str, namespace: str | None = None) -> ObjectKey:
        return self._shortened.get(name) or self._routes.key_for(name, namespace)
