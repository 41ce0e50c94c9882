"""Gives a call the workspace that --workspace and --file ask for, and says how to get its files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skill_operator.cli import transfers
from skill_operator.cli.clients.choice import GatewayChoice
from skill_operator.cli.clients.gateway import GatewayClient
from skill_operator.cli.clients.workspaces import WorkspaceClient
from skill_operator.cli.output import USAGE_ERROR, fail, note

_MOST_NAMED = 3


@dataclass(frozen=True)
class WorkspaceOptions:
    workspace: str | None
    """An id, or `new`. It is None for a call that has no workspace."""
    uploads: list[transfers.PlannedUpload]

    @classmethod
    def from_options(cls, workspace: str | None, files: Sequence[str]) -> "WorkspaceOptions":
        """Reads the options, and finds the files. A fault ends the command."""
        if workspace is not None and not (
            workspace.isascii() and workspace.isprintable() and workspace
        ):
            fail("--workspace takes a workspace's id, or `new`", USAGE_ERROR)
        uploads = transfers.plan_uploads([_source_and_path(option) for option in files])
        return cls(workspace or ("new" if files else None), uploads)

    async def send(self, gateway: GatewayClient) -> str | None:
        """Makes the workspace if it is new, uploads the files, and returns its id."""
        client, id = WorkspaceClient(gateway), self.workspace
        if id == "new":
            id = await client.create()
            note(f"Made the workspace {id}")
        if id and self.uploads:
            await transfers.upload_all(client, id, self.uploads)
        return id


def _source_and_path(option: str) -> tuple[Path, str]:
    """Reads `SOURCE`, or `PATH=SOURCE` for a copy under another name."""
    path, is_renamed, source = option.partition("=")
    if is_renamed and source and not Path(option).exists():
        return Path(source), path
    if not option:
        fail("--file takes a file or a folder", USAGE_ERROR)
    return Path(option), transfers.name_of(option)


def tell_how_to_fetch(choice: GatewayChoice, id: str | None, output: bytes) -> None:
    """Prints the command that copies what a call has changed in its workspace."""
    if not id:
        return
    reply = json.loads(output, parse_int=str)
    changed = reply.get("changed") if isinstance(reply, dict) and "exit_code" in reply else None
    if changed == []:
        return
    # A copy by name would drop a file's folders, so only files at the top are named.
    few = isinstance(changed, list) and len(changed) <= _MOST_NAMED
    paths = changed if changed and few and all(_is_plain_name(path) for path in changed) else []
    copy = [*(f"{id}:{path}" for path in paths), "."] if paths else [f"{id}:", "out"]
    note(f"To get its files: {choice.command('workspace', 'cp', *copy)}")


def _is_plain_name(path: object) -> bool:
    return isinstance(path, str) and path.isprintable() and "/" not in path and path[:1] != "."
