"""Answers the tools that list, read, write, edit and delete a workspace's files."""

import binascii
import codecs
import contextlib
from typing import Any

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import no_room
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.contract.diagnostics import quote
from skill_operator.gateway.mcp.splices import Splices
from skill_operator.gateway.mcp.tools import attachments, built_in, results
from skill_operator.gateway.mcp.workspace_files import (
    MAX_READ_BYTES,
    file_link,
    new_workspace,
    read_range,
)
from skill_operator.storage.workspace import Workspace

_EDIT_TRIES = 10
_INSIDE_A_CHARACTER = bytes(range(0x80, 0xC0))


class FileTools:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def use(
        self, tool: built_in.BuiltInTool, call: Call, splices: Splices, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        id, path = arguments["workspace"], results.plain_path(arguments["path"])
        if tool is built_in.WRITE_FILE:
            # The content is taken out, so that it is not held twice while it is stored.
            data = _decoded(arguments.pop("content"), is_base64=arguments["base64"])
            return await self._write(call, id, path, data)
        moving = MAX_READ_BYTES if tool is built_in.EDIT_FILE else 0
        workspace = await self._pipeline.open_workspace(call, id, 3 * moving)
        if tool is built_in.LIST_FILES:
            return _list(workspace, path, int(arguments["offset"]))
        if tool is built_in.READ_FILE:
            return await _read(call, splices, workspace, path, int(arguments["offset"]))
        if tool is built_in.EDIT_FILE:
            return await _edit(workspace, path, arguments["old_text"], arguments["new_text"])
        await workspace.delete(path)
        return results.facts(workspace=id, deleted=path)

    async def _write(self, call: Call, id: str, path: str, data: bytes) -> types.CallToolResult:
        async with contextlib.AsyncExitStack() as stack:
            if id in ("", built_in.NEW_WORKSPACE):
                workspace = await stack.enter_async_context(new_workspace(self._pipeline, call))
            else:
                workspace = await self._pipeline.open_workspace(call, id, len(data))
            await workspace.write(path, data)
        return results.facts(workspace=workspace.id, path=path, size=len(data))


def _decoded(content: str, *, is_base64: bool) -> bytes:
    if not is_base64:
        return content.encode()
    try:
        return binascii.a2b_base64("".join(content.split()), strict_mode=True)
    except ValueError:
        hint = "Leave out `base64` to write text."
        raise Failure(ErrorKind.INVALID_INPUT, "content is not base64", hint=hint) from None


def _list(workspace: Workspace, folder: str, offset: int) -> types.CallToolResult:
    sizes = {
        path: file.size
        for path, file in workspace.files.items()
        if not folder or f"{path}/".startswith(f"{folder}/")
    }
    if folder and not sizes and f"{folder}/" not in workspace.manifest.entries:
        message, hint = f"the workspace has no folder {quote(folder)}", "Leave out `path`."
        raise Failure(ErrorKind.NOT_FOUND, message, hint=hint)
    return results.facts(workspace=workspace.id, **results.page_of_files(sizes, offset))


async def _read(
    call: Call, splices: Splices, workspace: Workspace, path: str, offset: int
) -> types.CallToolResult:
    file = workspace.file(path)
    about: dict[str, object] = {"workspace": workspace.id, "path": path, "size": file.size}
    if attachments.may_be_image(path, file.size):
        if not call.memory.reply.resize(file.size):
            raise no_room()
        if image := attachments.image(splices, await read_range(workspace, file, 0, file.size)):
            return types.CallToolResult(content=[results.json_text(about), image])
    if offset > file.size:
        message = f"offset is past the end of the file, which has {file.size} bytes"
        raise Failure(ErrorKind.INVALID_INPUT, message, hint="Give a smaller offset.")
    data = await read_range(workspace, file, offset, results.MAX_TEXT)
    page = text_page(data, at_start=not offset, at_end=offset + len(data) == file.size)
    if page is None:
        note = results.json_text(about | {"note": attachments.NOT_SHOWN})
        return types.CallToolResult(content=[note, file_link(workspace, path)])
    text, length = page
    if (end := offset + length) < file.size:
        about["note"] = f"{file.size - end} more bytes: read on with offset {end}."
    # Models' APIs refuse an empty text.
    shown = [types.TextContent(text=text)] if text else []
    return types.CallToolResult(content=[results.json_text(about), *shown])


def text_page(data: bytes, *, at_start: bool, at_end: bool) -> tuple[str, int] | None:
    """Returns the whole characters in a range of a file, and the index of the byte after them.

    It returns None if the range is not text.
    """
    whole = data if at_start else data[:3].lstrip(_INSIDE_A_CHARACTER) + data[3:]
    try:
        text, length = codecs.utf_8_decode(whole, "strict", at_end)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else (text, len(data) - len(whole) + length)


async def _edit(workspace: Workspace, path: str, old: str, new: str) -> types.CallToolResult:
    """If the file changes meanwhile, as by a model's parallel edits, the edit is made anew."""
    for _ in range(_EDIT_TRIES):
        file = workspace.file(path)
        if file.size > MAX_READ_BYTES:
            message = f"a file of over {MAX_READ_BYTES >> 20} MiB cannot be edited with this tool"
            raise Failure(ErrorKind.TOO_LARGE, message, hint="Use a script or a command.")
        try:
            data = edited(await read_range(workspace, file, 0, file.size), old, new)
            await workspace.write(path, data, base=file.sha256)
        except Failure as failure:
            if failure.kind != ErrorKind.CONFLICT:
                raise
            await workspace.load()
        else:
            return results.facts(workspace=workspace.id, path=path, size=len(data))
    hint = "This edit was not made. Read the file, and edit it again."
    raise Failure(ErrorKind.CONFLICT, f"others keep changing {quote(path)}", hint=hint)


def edited(data: bytes, old: str, new: str) -> bytes:
    """Replaces the one place that holds `old`. Every other byte stays as it is."""
    passage = old.encode()
    at = data.find(passage)
    if at < 0:
        hint = "Read the file, and copy the passage exactly, with its spaces and line ends."
        if b"\r\n" in data:
            hint += " Its lines end in \\r\\n."
        raise Failure(ErrorKind.INVALID_INPUT, "old_text is not in the file", hint=hint)
    if data.find(passage, at + 1) >= 0:
        message, hint = "old_text is in the file more than once", "Include more of its context."
        raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
    return data.replace(passage, new.encode())
