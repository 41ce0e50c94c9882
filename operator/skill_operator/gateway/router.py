"""Passes each request to the route for its method and path, and remembers which route that was."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Match, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_operator.gateway.http.responses import no_such_route

_REMEMBERED_PATHS = 4096
_LONGEST_REMEMBERED = 256


class PathRouter:
    """Takes the place of Starlette's application, whose layers are too slow for each call."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self._routes = routes
        self._remembered = lru_cache(_REMEMBERED_PATHS)(self._find)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        find = self._remembered if len(path) <= _LONGEST_REMEMBERED else self._find
        try:
            app, scope["path"], parameters = find(scope["method"], path)
            scope["path_params"] = parameters.copy()
            await app(scope, receive, send)
        except HTTPException as error:
            await (await no_such_route(Request(scope), error))(scope, receive, send)

    def _find(self, method: str, path: str) -> tuple[ASGIApp, str, dict[str, Any]]:
        allowed = set[str]()
        for route in self._routes:
            match, found = route.matches({"type": "http", "method": method, "path": path})
            if match is Match.FULL:
                return route.app, path, found["path_params"]
            if match is Match.PARTIAL:
                allowed.update(route.methods or ())
        if allowed:
            raise HTTPException(405, headers={"Allow": ", ".join(sorted(allowed))})
        # `/mcp/` is served as `/mcp`. A redirect would have to guess a proxy's scheme and prefix.
        if (shorter := path.rstrip("/")) not in ("", path):
            return self._find(method, shorter)
        raise HTTPException(404)
