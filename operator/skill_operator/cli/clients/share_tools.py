"""The tools that `skillctl mcp --share` adds, which copy files between a folder and workspaces.

They run in the bridge. The files stream through the gateway's HTTP routes, and no model sees them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

import mcp_types as types

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.validation import Body, checked_json
from skill_operator.cli.clients.shared_folder import SharedFolder, is_shareable
from skill_operator.cli.clients.workspaces import (
    Advance,
    WorkspaceClient,
    batches,
    files_at,
    is_executable,
    joined,
)
from skill_operator.contract import exact_json
from skill_operator.contract.diagnostics import quote
from skill_operator.gateway.mcp.tools import results
from skill_operator.gateway.mcp.tools.built_in import (
    ADDS,
    CHANGES,
    NEW_WORKSPACE,
    OFFSET,
    READS,
    WORKSPACE_ID,
    WORKSPACE_OR_NEW,
    declare,
    text,
)

Report = Callable[[int], Awaitable[object]]
"""Tells the client how many bytes have been copied."""

_MAX_FILES = 2000
_NAMED = 20
"""A result names this many of the files that were copied, and of those that were left out."""
_REPORT_SECONDS = 1

_LIST = declare(
    "list_shared_files",
    "List the folder that the user has shared, with each file's size. Skills cannot see it: use "
    "copy_from_shared and copy_to_shared.",
    READS,
    path=text("A folder in it.", default=""),
    offset=OFFSET,
)
_COPY_IN = declare(
    "copy_from_shared",
    "Copy a file or folder of the user's shared folder into a workspace, for skills to use.",
    CHANGES,
    path=text("Its path in the shared folder."),
    workspace=WORKSPACE_OR_NEW,
    to=text("Its path in the workspace, if that differs.", default=""),
)
_COPY_OUT = declare(
    "copy_to_shared",
    "Give the user a workspace's file or folder, by copying it to their shared folder. It replaces "
    "nothing: if the name is taken, the copy gets another.",
    ADDS,
    workspace=WORKSPACE_ID,
    path=text("Its path in the workspace."),
    to=text("Its path in the shared folder, if that differs.", default=""),
)
_TOOLS = {tool.name: tool for tool in (_LIST, _COPY_IN, _COPY_OUT)}


class ShareTools:
    def __init__(self, folder: SharedFolder, workspaces: WorkspaceClient) -> None:
        self._folder, self._workspaces = folder, workspaces
        self.definitions = {name: results.as_json(tool.definition) for name, tool in _TOOLS.items()}

    async def use(self, name: str, input: bytes, report: Report) -> types.CallToolResult:
        """Takes a tool's arguments as JSON text. A failure becomes a result."""
        tool, facts, copied = _TOOLS[name], dict[str, Any](), 0

        def advance(count: int) -> None:
            nonlocal copied
            copied += max(count, 0)  # Progress must only grow.

        async def keep_reporting() -> None:
            reported = 0
            while True:
                await asyncio.sleep(_REPORT_SECONDS)
                if copied > reported:
                    await report(reported := copied)

        reporting = asyncio.create_task(keep_reporting())
        try:
            arguments = exact_json.loads(checked_json(tool.checker, Body(input)))
            path = results.plain_path(arguments["path"])
            if tool is _LIST:
                return self._list(path, int(arguments["offset"]))
            to = results.plain_path(arguments["to"] or arguments["path"])
            if arguments["to"].endswith("/") or (path and not to):
                to = joined(to, _name(path))
            copy = self._copy_in if tool is _COPY_IN else self._copy_out
            await copy(arguments["workspace"], path, to, facts, advance)
            return results.facts(**facts)
        except Failure as failure:
            result = results.error(failure, facts.get("workspace"))
            if facts.get("copied"):
                result.content.append(results.json_text({"before_the_error": facts}))
            return result
        finally:
            reporting.cancel()

    def _list(self, path: str, offset: int) -> types.CallToolResult:
        sizes = {
            joined(path, name) + ("/" if size is None else ""): size
            for name, size in self._folder.entries(path).items()
        }
        return results.facts(folder=str(self._folder.path), **results.page_of_files(sizes, offset))

    async def _copy_in(
        self, id: str, path: str, to: str, facts: dict[str, Any], advance: Advance
    ) -> None:
        """Copies into a workspace, and notes in `facts` what is done so far."""
        left_out: list[str] = []
        found = islice(self._folder.files(path, left_out), _MAX_FILES + 1)
        entries = await asyncio.to_thread(lambda: dict(found))
        _check_count(len(entries), path)
        sizes = {each: size for each, size in entries.items() if size is not None}
        if id in ("", NEW_WORKSPACE):
            id = await self._workspaces.create()
        elif path in sizes and to != path and (await self._workspaces.listing(id)).has_folder(to):
            to = joined(to, _name(path))
        facts["workspace"] = id
        _note_left_out(facts, left_out)
        targets = {each: joined(to, each.removeprefix(path).removeprefix("/")) for each in entries}
        await self._workspaces.make_folders(id, [targets[each] for each in entries.keys() - sizes])
        for batch in batches(sizes, lambda source: (targets[source], sizes[source])):
            if len(batch) == 1:
                with self._folder.open(batch[0]) as file:
                    await self._workspaces.upload(id, targets[batch[0]], file, advance)
            else:
                contents = {targets[each]: self._read(each, sizes[each]) for each in batch}
                await self._workspaces.upload_batch(id, contents)
                advance(sum(sizes[each] for each in batch))
            for source in batch:
                _note_copy(facts, targets[source], sizes[source])

    def _read(self, path: str, size: int) -> tuple[bytes, bool]:
        with self._folder.open(path) as file:
            data, executable = file.read(size + 1), is_executable(file)
        if len(data) != size:
            message = f"{quote(path)} changed while it was copied"
            raise Failure(ErrorKind.CONFLICT, message, hint="Copy it again.")
        return data, executable

    async def _copy_out(
        self, id: str, path: str, to: str, facts: dict[str, Any], advance: Advance
    ) -> None:
        """Copies out of a workspace. A folder's files go into a new folder, and mix with none."""
        listing = await self._workspaces.listing(id)
        facts["workspace"] = id
        files = {
            file.path.removeprefix(path).removeprefix("/"): file
            for file in files_at(listing.files, path)
        }
        if to == path and not is_shareable(path):
            to = _name(path)  # The tools keep long outputs in a hidden folder.
        elif to != path and self._folder.is_folder(to):
            to = joined(to, _name(path) or "workspace")
        if "" not in files:
            folders = {
                each.removeprefix(path).removeprefix("/") for each in listing.empty_folders_at(path)
            }
            hidden = {name for name in (*files, *folders) if name and not is_shareable(name)}
            _note_left_out(facts, [joined(path, name) for name in sorted(hidden)])
            files = {name: file for name, file in files.items() if name not in hidden}
            _check_count(len(files) + len(folders - hidden), path)
            to = self._folder.new_folder(to or "workspace")
            for name in filter(None, folders - hidden):
                self._folder.new_folder(joined(to, name))
        facts["folder"] = str(self._folder.path)
        for names in batches(files, lambda name: (name, files[name].size)):
            batch = [files[name] for name in names]
            contents = await self._workspaces.read_batch(id, batch) if len(batch) > 1 else []
            for index, name in enumerate(names):
                with self._folder.new_file(joined(to, name)) as new:
                    if contents:
                        advance(new.file.write(contents[index]))
                    else:
                        await self._workspaces.read(id, files[name], new.file, advance)
                _note_copy(facts, new.path, files[name].size)


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _check_count(count: int, path: str) -> None:
    if not count:
        message, hint = f"{quote(path)} holds no file to copy", "List the files, and name one."
        raise Failure(ErrorKind.NOT_FOUND, message, hint=hint)
    if count > _MAX_FILES:
        message = f"{quote(path)} holds more than {_MAX_FILES} files"
        raise Failure(ErrorKind.TOO_LARGE, message, hint="Copy a part of it, or an archive.")


def _note_copy(facts: dict[str, Any], path: str, size: int) -> None:
    facts["copied"] = facts.get("copied", 0) + 1
    if facts["copied"] <= _NAMED:
        facts.setdefault("files", {})[path] = size


def _note_left_out(facts: dict[str, Any], paths: list[str]) -> None:
    if paths:
        names = ", ".join(map(quote, paths[:_NAMED]))
        facts["left_out"] = f"{len(paths)} hidden, linked, special or oddly named: {names}"
