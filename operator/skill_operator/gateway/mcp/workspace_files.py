"""Opens workspaces for MCP requests, and serves their files as `workspace://ID/PATH` resources."""

import contextlib
import re
from collections.abc import AsyncIterator
from urllib.parse import quote, unquote

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import ROOM_SECONDS, no_room
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.gateway.mcp.resources import resource_contents
from skill_operator.gateway.mcp.splices import Splices
from skill_operator.gateway.mcp.tools.attachments import link
from skill_operator.storage.manifest import StoredFile
from skill_operator.storage.workspace import Workspace

SCHEME = "workspace://"
MAX_READ_BYTES = 4 * 2**20
"""The most of a file that one request holds, to serve it as a resource or to edit it."""
_URI = re.compile(rf"{SCHEME}([^/]+)/([^?]+)(?:\?offset=([0-9]{{1,18}}))?")


def file_link(workspace: Workspace, path: str) -> types.ResourceLink:
    return link(f"{SCHEME}{workspace.id}/{quote(path)}", path, workspace.file(path).size)


async def read_range(workspace: Workspace, file: StoredFile, start: int, length: int) -> bytes:
    return b"".join([chunk async for chunk in workspace.read(file, start, start + length)])


@contextlib.asynccontextmanager
async def new_workspace(pipeline: Pipeline, call: Call) -> AsyncIterator[Workspace]:
    """Makes a workspace, and deletes it if the block fails, since nobody will learn its id."""
    workspace = await pipeline.workspaces.create(call.caller.name)
    call.record.workspace = workspace.id
    try:
        yield workspace
    except Failure as failure:
        # After these, the call may have saved files, or may yet do so.
        if failure.kind not in (ErrorKind.LOST, ErrorKind.NOT_SAVED):
            call.record.workspace = None
            with contextlib.suppress(Failure):
                await workspace.destroy()
        raise


async def read_resource(
    pipeline: Pipeline, call: Call, splices: Splices, uri: str
) -> types.ReadResourceResult:
    """Serves a whole file or, with `?offset=N`, as many of its bytes from there as are allowed."""
    parts = _URI.fullmatch(uri)
    if not parts:
        raise Failure(ErrorKind.NOT_FOUND, f"the URI of a workspace's file is {SCHEME}ID/PATH")
    id, path, offset = parts.groups()
    workspace = await pipeline.open_workspace(call, id, MAX_READ_BYTES)
    file = workspace.file(unquote(path))
    if offset is None and file.size > MAX_READ_BYTES:
        message = (
            f"the file has {file.size} bytes, and a resource at most {MAX_READ_BYTES}: "
            "add ?offset=0 to the URI, and so on, to read it in parts"
        )
        raise Failure(ErrorKind.TOO_LARGE, message, hint="`skillctl workspace cp` copies it whole.")
    if not await call.memory.reply.wait(min(file.size, MAX_READ_BYTES), ROOM_SECONDS):
        raise no_room()
    data = await read_range(workspace, file, int(offset or 0), MAX_READ_BYTES)
    call.memory.transfer.close()
    if offset is None:
        return types.ReadResourceResult(contents=[resource_contents(call, splices, uri, data)])
    part = types.BlobResourceContents(uri=uri, blob=splices.base64(data))
    return types.ReadResourceResult(contents=[part])
