"""Who is calling, and what they may call."""

from dataclasses import dataclass
from typing import Protocol

from skill_operator.api.names import Key
from skill_operator.gateway.routes import Route


@dataclass(frozen=True)
class Caller:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Authenticator(Protocol):
    async def identify(self, token: str | None) -> Caller:
        """Raises the Failure `unauthenticated`, or `unavailable` if it cannot tell."""

    async def may_invoke(self, caller: Caller, skill: Key) -> bool:
        """Whether the caller may call the skill whatever its scope."""


async def admits(authenticator: Authenticator, caller: Caller, route: Route) -> bool:
    scope = route.live.scope
    team = {scope, f"system:serviceaccounts:{scope}"}
    if scope == "public" or (scope != "private" and not team.isdisjoint(caller.groups)):
        return True
    return await authenticator.may_invoke(caller, route.key)
