"""Makes a tool's result of a skill's output, at a size that a model can take.

What does not fit is saved in a workspace. Its id and the note that says so go into the output
itself, since some clients show a model only the structured content.
"""

import base64
import contextlib
import os
from typing import Any

import mcp_types as types

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.catalog.summaries import summary_of
from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract
from skill_operator.contract.schema.json_schema import Schema, validator
from skill_operator.gateway.mcp.declaration import WHOLE_OUTPUT
from skill_operator.gateway.mcp.splices import Splices
from skill_operator.gateway.mcp.tools import attachments, results
from skill_operator.gateway.mcp.tools.shorten import shorten, size_of
from skill_operator.gateway.mcp.workspace_files import file_link, new_workspace, read_range
from skill_operator.storage.workspace import Workspace

_FOLDER = ".outputs"
_ADDED_BYTES = 100
"""Room for the workspace's id, which an output of any size may gain."""
_NOTE_BYTES = 2000
_MAX_IMAGES, _MAX_LINKS = 4, 5
_STREAMS = ("stdout", "stderr")
_ADDED = {
    "workspace": {"type": "string", "description": "The id of the workspace that it used."},
    "truncated": {"type": "string", "description": "What was cut from this, and where it is."},
}


def result_schema(contract: Contract) -> Schema | None:
    """Returns the tool's output schema, which has room for the fields that are added here."""
    schema = contract.reply_schema or {}
    # Older clients refuse the whole list for a result that is not an object.
    if schema.get("type") != "object":
        return None
    if schema.get("additionalProperties", True) is True and not contract.takes_files:
        return schema
    own = schema.get("properties", {})
    added = {_unused(name, own): about for name, about in _ADDED.items()}
    return schema | {"properties": own | added}


def _unused(name: str, *taken: dict[str, Any]) -> str:
    """Puts underscores before an added field's name, if the skill has a field of that name."""
    while any(name in fields for fields in taken):
        name = f"_{name}"
    return name


class OutputWriter:
    """Writes the result of one call. The call has run, so a fault in saving fails nothing."""

    def __init__(
        self, pipeline: Pipeline, call: Call, splices: Splices, revision: Revision
    ) -> None:
        self._pipeline, self._call = pipeline, call
        self._splices, self._revision, self._contract = splices, revision, revision.contract
        self._is_whole = call.request.headers.get(WHOLE_OUTPUT, "").lower() == "true"
        self._id = call.record.workspace
        self._workspace: Workspace | None = None
        self._saved: list[str] = []
        self._images: list[types.ContentBlock] = []
        self._image_room = attachments.MAX_IMAGE_BYTES

    async def result(self, output: bytes) -> types.CallToolResult:
        is_answer = not (self._is_whole or self._call.record.crashed)
        if is_answer and (summary := summary_of(self._revision, output)):
            return results.text(f"{summary}\n\nworkspace: {self._id}" if self._id else summary)
        if not self._is_whole:
            # A model reads characters better than escapes, which are up to three times as long.
            output = exact_json.unescaped(output)
        fits = self._is_whole or len(output) <= results.MAX_TEXT - _ADDED_BYTES
        if self._contract.takes_files:
            return await self._script_result(output, fits=fits)
        if not fits:
            return await self._long_result(output)
        if self._id:
            return self._with_additions(exact_json.loads(output))
        return results.output(self._splices, output)

    async def _long_result(self, output: bytes) -> types.CallToolResult:
        path = f"{_FOLDER}/{os.urandom(4).hex()}.json"
        where = await self._save({path: output}, f"All of it is in {path}")
        note = f"Texts, lists and tables were cut from an output of {len(output)} bytes. {where}"
        value = shorten(exact_json.loads(output), results.MAX_TEXT - _NOTE_BYTES)
        self._call.memory.reply.resize(0)
        result = self._with_additions(value, note)
        result.content += self._links([])
        return result

    async def _script_result(self, output: bytes, *, fits: bool) -> types.CallToolResult:
        # The reply is held parsed, and its files decoded, while the store is waited for.
        self._call.memory.reply.resize(3 * len(output), force=True)
        reply: dict[str, Any] = exact_json.loads(output)
        changed: list[str] = reply.get("changed", [])
        for path, content in reply["files"].items():
            if isinstance(content, dict) and self._may_show(path, len(content["base64"]) * 3 // 4):
                self._show(_content(content))
        if changed and self._id:
            with contextlib.suppress(Failure):
                await self._show_changed(self._id, changed)
        note = None
        if not fits:
            reply, note = await self._cut_script_reply(reply)
        if note or self._id:
            result = self._with_additions(reply, note)
        else:
            result = results.output(self._splices, output)
        shown = attachments.MAX_IMAGE_BYTES - self._image_room
        self._call.memory.reply.resize(shown + (len(output) if fits else 0), force=True)
        result.content += self._images + self._links(changed)
        result.is_error = result.is_error or reply.get("crashed", False)
        return result

    async def _cut_script_reply(self, reply: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """Returns a reply that fits, and its note. Files are never cut: all stay, or all move."""
        files, overflow, cut, places = reply["files"], {}, [], []
        exact = {stream: reply.pop(f"{stream}_base64", None) for stream in _STREAMS}
        if size_of(files) > results.MAX_TEXT // 2:
            overflow = {path: _content(content) for path, content in files.items()}
            reply["changed"], files = list(files), {}
            cut.append("`files`")
            places.append("the files under their own names")
        short = shorten(reply | {"files": {}}, results.MAX_TEXT - _NOTE_BYTES - size_of(files))
        stem = f"{_FOLDER}/{os.urandom(4).hex()}"
        for stream, encoded in exact.items():
            if encoded or short[stream] != reply[stream]:
                path = f"{stem}-{stream}.{'bin' if encoded else 'txt'}"
                overflow[path] = base64.b64decode(encoded) if encoded else reply[stream].encode()
                cut.append(f"`{stream}`")
                places.append(f"all of {stream} in {path}")
        others = (key for key in reply if key not in ("files", *_STREAMS))
        lists = [f"`{key}`" for key in others if short[key] != reply[key]]
        notes = [f"Only the start of {' and '.join(lists)} is shown."] if lists else []
        if overflow:
            where = await self._save(overflow, f"Find {', and '.join(places)}")
            notes.insert(0, f"Too long to show whole: {', '.join(cut)}. {where}")
        return short | {"files": files}, " ".join(notes)

    async def _save(self, files: dict[str, bytes], place: str) -> str:
        """Saves files as one step, and returns the sentence that says where, or why not."""
        advice = "Ask for less at a time."
        if not self._pipeline.workspaces.enabled:
            return f"The rest was not kept, since this server has no storage. {advice}"
        try:
            async with contextlib.AsyncExitStack() as stack:
                if not self._id:
                    await stack.enter_async_context(new_workspace(self._pipeline, self._call))
                id = self._call.record.workspace
                assert id
                size = sum(map(len, files.values()))
                workspace = await self._pipeline.open_workspace(self._call, id, size)
                await workspace.write_all(files, {})
        except Failure as failure:
            return f"The rest was not kept, since {failure.message[:500]}. {advice}"
        self._id, self._workspace, self._saved = id, workspace, list(files)
        return f"{place}, in the workspace {id}: use read_workspace_file."

    async def _show_changed(self, id: str, changed: list[str]) -> None:
        self._workspace = workspace = await self._pipeline.open_workspace(self._call, id)
        for path in changed:
            file = workspace.manifest.entries.get(path)
            if file and self._may_show(path, file.size):
                self._show(await read_range(workspace, file, 0, file.size))

    def _may_show(self, path: str, size: int) -> bool:
        has_room = len(self._images) < _MAX_IMAGES
        return has_room and attachments.may_be_image(path, size, self._image_room)

    def _show(self, data: bytes) -> None:
        if image := attachments.image(self._splices, data):
            self._images.append(image)
            self._image_room -= len(data)

    def _links(self, changed: list[str]) -> list[types.ContentBlock]:
        """Links to the largest of the files that were saved here, or are large or not text."""
        if not self._workspace:
            return []
        stored = self._workspace.manifest.entries
        paths = self._saved + [
            path
            for path in changed
            if path in stored and path[-1] != "/" and not _is_short_text(path, stored[path].size)
        ]
        paths.sort(key=lambda path: -stored[path].size)
        return [file_link(self._workspace, path) for path in paths[:_MAX_LINKS]]

    def _with_additions(self, value: object, note: str | None = None) -> types.CallToolResult:
        added = {
            name: text for name, text in (("workspace", self._id), ("truncated", note)) if text
        }
        if not isinstance(value, dict):
            result = results.output(self._splices, exact_json.dumps(value))
            result.content.append(results.json_text(added))
            return result
        declared = (self._contract.reply_schema or {}).get("properties", {})
        value = {_unused(name, declared, value): text for name, text in added.items()} | value
        result = results.output(self._splices, exact_json.dumps(value))
        schema = result_schema(self._contract)
        if result.is_error or self._contract.takes_files or not schema:
            return result
        if not validator(schema).is_valid(value):
            # Clients refuse structured content that breaks the schema, and a success without any.
            message = "the call ran, but its output no longer fits its schema once it is cut"
            hint = "Do not repeat the call. What fits follows, with a note on the rest."
            refusal = results.error(
                Failure(ErrorKind.OUTPUT_TOO_LARGE, message, hint=hint), self._id
            )
            refusal.content += result.content
            return refusal
        return result


def _content(content: str | dict[str, str]) -> bytes:
    return content.encode() if isinstance(content, str) else base64.b64decode(content["base64"])


def _is_short_text(path: str, size: int) -> bool:
    kind = attachments.media_type(path) or ""
    return size <= results.MAX_TEXT and (kind.startswith("text/") or kind.endswith(("json", "xml")))
