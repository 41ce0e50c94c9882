"""Who is calling, and what they may call."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route


@dataclass(frozen=True)
class Caller:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Authenticator(Protocol):
    async def identify(self, token: str | None, address: str = "") -> Caller:
        """Raises `unauthenticated`, `rate_limited` after many of those, or `unavailable`."""

    async def may_invoke(self, caller: Caller, skill: ObjectKey) -> bool:
        """Whether the caller may call the skill whatever its scope."""

    async def invocable(self, caller: Caller, skills: list[ObjectKey]) -> set[ObjectKey]:
        """The skills for which `may_invoke` holds, found without a question for each."""


def _in_scope(caller: Caller, route: Route) -> bool:
    scope = route.live.scope
    team = {scope, f"system:serviceaccounts:{scope}"}
    return scope == "public" or (scope != "private" and not team.isdisjoint(caller.groups))


async def admits(authenticator: Authenticator, caller: Caller, route: Route) -> bool:
    return _in_scope(caller, route) or await authenticator.may_invoke(caller, route.key)


async def admitted(
    authenticator: Authenticator, caller: Caller, routes: Iterable[Route]
) -> list[Route]:
    """The routes that admit the caller, in the order given."""
    routes = list(routes)
    closed = [route.key for route in routes if not _in_scope(caller, route)]
    refused = set(closed) - await authenticator.invocable(caller, closed) if closed else set()
    return [route for route in routes if route.key not in refused]
