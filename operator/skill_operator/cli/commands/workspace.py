"""`skillctl workspace` makes, lists, fills and deletes workspaces."""

import re
import signal
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.clients.choice import GatewayChoice
from skill_operator.cli.output import USAGE_ERROR, fail, note, one_line, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.gateway import GatewayClient
    from skill_operator.cli.clients.workspaces import RemoteFile, WorkspaceListing

workspace = typer.Typer(
    help="Keep files between calls: ID:PATH names a file or a folder in a workspace.",
    no_args_is_help=True,
)

_NEW = "new"
_Local = Annotated[
    bool,
    typer.Option("--local", help="Use the workspaces of `serve` and `run` on this machine."),
]


@dataclass(frozen=True)
class _Remote:
    id: str
    path: str
    """It is empty for the whole workspace."""
    is_folder: bool
    """The path was written as only a folder's can be."""


def _remote(word: str) -> _Remote | None:
    """Reads `ID`, `ID:PATH` or `new:PATH`. Any other word is a path on this computer."""
    if not re.fullmatch(r"(?s)ws-[0-9a-f]{32}|(new|ws-[-\w]*):.*", word, re.ASCII):
        return None
    id, _, path = word.partition(":")
    parts = path.split("/")
    if ".." in parts:
        fail(f"a path in a workspace cannot hold '..': {one_line(word)}", USAGE_ERROR)
    names = [part for part in parts if part not in ("", ".")]
    return _Remote(id, "/".join(names), is_folder=parts[-1] in ("", "."))


def _existing(word: str) -> _Remote:
    remote = _remote(word)
    if not remote or remote.id == _NEW:
        fail(
            f"expected ID or ID:PATH, with an id such as ws-3f9c..., but got {word!r}", USAGE_ERROR
        )
    return remote


def _files_at(listing: "WorkspaceListing", path: str) -> "list[RemoteFile]":
    from skill_operator.cli.clients.workspaces import files_at

    files = files_at(listing.files, path)
    if path and not files and not listing.has_folder(path):
        fail(f"the workspace has no file or folder {path!r}")
    return files


@workspace.command()
def new(
    server: options.Server = None,
    local: _Local = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Make an empty workspace, and print its id."""
    from skill_operator.cli.clients.workspaces import WorkspaceClient

    choice = GatewayChoice(server, local, namespace, account, context, operator_namespace)
    say(choice.run(lambda gateway, _: WorkspaceClient(gateway).create()))


@workspace.command()
def ls(
    place: Annotated[str, typer.Argument(metavar="ID[:PATH]")],
    as_json: options.Json = False,
    server: options.Server = None,
    local: _Local = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """List a workspace's files, with their sizes in bytes."""
    from rich.filesize import decimal

    from skill_operator.cli.clients.workspaces import WorkspaceClient

    remote = _existing(place)
    choice = GatewayChoice(server, local, namespace, account, context, operator_namespace)
    listing = choice.run(lambda gateway, _: WorkspaceClient(gateway).listing(remote.id))
    files = _files_at(listing, remote.path)
    if as_json:
        folders = listing.empty_folders_at(remote.path)
        say_json(asdict(replace(listing, files=files, empty_folders=folders)))
        return
    width = max((len(str(file.size)) for file in files), default=0)
    for file in files:
        say(f"{file.size:>{width}}  {one_line(file.path)}")
    note(f"The workspace holds {decimal(listing.size)}. Unused, it expires at {listing.expires}.")


@workspace.command()
def cp(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE")],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION")],
    server: options.Server = None,
    local: _Local = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Copy files and folders to or from ID:PATH. `new:` makes a workspace, and prints its id."""
    choice = GatewayChoice(server, local, namespace, account, context, operator_namespace)
    remote_sources = [_remote(source) for source in sources]
    target = _remote(destination)
    if target and not any(remote_sources):
        choice.run(lambda gateway, _: _upload(gateway, sources, target))
    elif not target and all(remote_sources):
        remotes = [_existing(source) for source in sources]
        from asyncio import CancelledError

        try:
            choice.run(lambda gateway, _: _download(gateway, remotes, destination))
        except CancelledError:
            raise typer.Exit(128 + signal.SIGTERM) from None
    else:
        fail("either the sources or the destination must be of the form ID:PATH", USAGE_ERROR)


async def _upload(gateway: "GatewayClient", sources: list[str], target: _Remote) -> None:
    from skill_operator.cli import transfers
    from skill_operator.cli.clients.workspaces import WorkspaceClient, joined

    client = WorkspaceClient(gateway)
    is_folder = target.id != _NEW and (await client.listing(target.id)).has_folder(target.path)
    if is_folder or target.is_folder or len(sources) > 1:
        paths = [joined(target.path, transfers.name_of(each)) for each in sources]
    else:
        paths = [target.path]
    if not all(sources):
        fail("a source cannot be empty", USAGE_ERROR)
    uploads = transfers.plan_uploads(list(zip(map(Path, sources), paths, strict=True)))
    id = target.id
    if id == _NEW:
        say(id := await client.create())
    await transfers.upload_all(client, id, uploads)


async def _download(gateway: "GatewayClient", sources: list[_Remote], destination: str) -> None:
    import asyncio

    from skill_operator.cli import transfers
    from skill_operator.cli.clients.workspaces import WorkspaceClient

    if destination in ("", "-"):
        fail("the destination must be a file or a folder", USAGE_ERROR)
    client, place = WorkspaceClient(gateway), Path(destination)
    is_folder = place.is_dir() or destination.endswith("/") or len(sources) > 1
    listings = {id: await client.listing(id) for id in {source.id for source in sources}}
    planned: dict[str, list[transfers.PlannedDownload]] = {id: [] for id in listings}
    folders: list[Path] = []
    for source in sources:
        files = _files_at(listings[source.id], source.path)
        # The paths are kept from the source's own name on, unless the destination replaces it.
        above = source.path.rpartition("/")[0] if is_folder else source.path
        planned[source.id] += transfers.plan_downloads(files, above, place)
        empty = listings[source.id].empty_folders_at(source.path)
        folders += transfers.plan_folders(empty, above, place)
    first_files: dict[Path, RemoteFile] = {}
    for each in (each for downloads in planned.values() for each in downloads):
        if first_files.setdefault(each.target, each.file) != each.file:
            fail(f"two of the files would both be {one_line(each.target)}", USAGE_ERROR)
    if task := asyncio.current_task():  # Once cancelled, it deletes the files that are not whole.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    transfers.make_folders(folders)
    for id, downloads in planned.items():
        await transfers.download_all(client, id, downloads)


@workspace.command()
def rm(
    places: Annotated[list[str], typer.Argument(metavar="ID[:PATH]")],
    server: options.Server = None,
    local: _Local = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Delete a file or a folder or, given only its id, a whole workspace."""
    from skill_operator.cli.clients.workspaces import WorkspaceClient

    remotes = [_existing(place) for place in places]
    for place, remote in zip(places, remotes, strict=True):
        # In a script, `ID:$FILE` with an empty variable must not delete everything.
        if not remote.path and place != remote.id:
            fail(f"{place} names no file. To delete the workspace, give only its id", USAGE_ERROR)

    async def work(gateway: "GatewayClient", _namespace: str) -> None:
        for remote in remotes:
            await WorkspaceClient(gateway).remove(remote.id, remote.path or None)

    GatewayChoice(server, local, namespace, account, context, operator_namespace).run(work)
