"""Serves the page's files. They hold no data, so anyone may read them."""

from collections.abc import Callable, Iterable
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style")),
    # A file's preview is a data: address. That has no origin, even if it is opened in a tab.
    "img-src 'self' data:",
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors")),
    # With no policy to make them, the browser refuses every way of turning text into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def page_routes(issuers: Callable[[], Iterable[str]] = set) -> list[Route]:
    """`issuers` gives the origins, besides its own, to which the page may send requests."""
    folder = Path(__file__).with_name("static")
    files = {
        path.relative_to(folder).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in folder.rglob("*")
        if path.suffix in _TYPES
    }

    async def file(request: Request) -> Response:
        name = request.path_params.get("file", "index.html")
        if name not in files:
            raise HTTPException(404)
        content, media_type = files[name]
        connect = " ".join(["connect-src 'self'", *sorted(issuers())])
        policy = {"Content-Security-Policy": "; ".join([*_POLICY, connect])}
        return Response(content, headers=_HEADERS | policy, media_type=media_type)

    async def redirect(_: Request) -> Response:
        # Like every address in the page it is relative, so that it works under a proxy's prefix.
        return RedirectResponse("ui/")

    return [
        Route("/", redirect),
        Route("/ui", redirect),
        Route("/ui/", file),
        Route("/ui/{file:path}", file),
    ]
