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


FUNCTION_NAME = NameRule(max_length=64, hash_length=16, keep_end=False)

MCP_TOOL_NAME = NameRule(max_length=48, hash_length=8, keep_end=True)
"""Clients allow 64 characters, and spend some on a prefix such as `mcp__skills__`."""


class ShortNames:
    """Finds a skill by the name that a rule makes of its own, in constant time."""

    def __init__(self, routes: RouteTable, rule: NameRule) -> None:
        self._routes, self._rule = routes, rule
        self._owners: dict[str, list[ObjectKey]] = {}
        routes.listeners.append(self._route_changed)
        for route in routes:
            self._route_changed(route.key)

    def _route_changed(self, key: ObjectKey) -> None:
        name = self._routes.name_for(key)
        short_name = self._rule.shorten(name)
        if short_name != name:
            owners = sorted(filter(self._routes.get, {key, *self._owners.pop(short_name, ())}))
            if owners:
                self._owners[short_name] = owners

    def candidates(self, name: str, namespace: str | None = None) -> list[ObjectKey]:
        """Returns the skills that a name may mean. Only a short hash lets them be several."""
        return self._owners.get(name) or [self._routes.key_for(name, namespace)]

    def resolve(self, name: str, namespace: str | None = None) -> ObjectKey:
        return self.candidates(name, namespace)[0]
