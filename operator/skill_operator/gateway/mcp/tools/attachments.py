"""Gives a file to a client without putting it in a model's text: as an image, or as a link."""

import mimetypes
import re

import mcp_types as types

from skill_operator.gateway.mcp.splices import Splices

MAX_IMAGE_BYTES = 600_000
"""For all of a result's images. In base64 and with its text, the result is then under 1 MB."""
NOT_SHOWN = "This is neither UTF-8 text nor a small image. A script or a command can read it."
_IMAGE_NAME = re.compile(r"(?i)\.(png|jpe?g|gif|webp)$")
_IMAGE_TYPES = {
    "image/png": rb"\x89PNG\r\n\x1a\n....IHDR",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}
"""The types that models' APIs take. They refuse a request whose image is not of its stated type."""


def may_be_image(path: str, size: int, room: int = MAX_IMAGE_BYTES) -> bool:
    return size <= room and bool(_IMAGE_NAME.search(path))


def image(splices: Splices, data: bytes) -> types.ImageContent | None:
    for kind, start in _IMAGE_TYPES.items():
        if re.match(start, data, re.DOTALL):
            return types.ImageContent(data=splices.base64(data), mime_type=kind)
    return None


def link(uri: str, path: str, size: int) -> types.ResourceLink:
    return types.ResourceLink(uri=uri, name=path, size=size, mime_type=media_type(path))


def media_type(path: str) -> str | None:
    # With a slash before it, a name such as `data:x` is not taken for a URL.
    kind, compression = mimetypes.guess_type(f"/{path}")
    return None if compression else "text/markdown" if path.endswith(".md") else kind
