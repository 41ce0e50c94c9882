"""The stage that finds out who is calling, from the request's bearer token."""

from collections.abc import Awaitable
from typing import Protocol

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Caller, CallRequest

_TOKEN_HEADER = names.TOKEN_HEADER.lower()
"""It stands in for Authorization, which the API server's proxy to a Service takes for itself."""


class Authenticator(Protocol):
    """Knows the callers and their rights: the API server on a cluster, one user under `serve`."""

    async def identify(self, token: str | None, address: str = "") -> Caller:
        """Returns the token's owner.

        Raises `unauthenticated`, `rate_limited` after many failures, or `unavailable`.
        """

    async def may_invoke(self, caller: Caller, skill: ObjectKey) -> bool:
        """Says whether the caller may call the skill, whatever the skill's scope."""

    async def invocable(self, caller: Caller, skills: list[ObjectKey]) -> set[ObjectKey]:
        """Returns the skills for which `may_invoke` holds, without asking about each one."""


def identify(authenticator: Authenticator, request: CallRequest) -> Awaitable[Caller]:
    return authenticator.identify(_bearer_token(request), request.address)


def _bearer_token(request: CallRequest) -> str | None:
    if token := request.headers.get(_TOKEN_HEADER, "").strip():
        return token
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return None
    return token.strip() or None
