"""Copies files and folders between this computer and a workspace, several at once."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from skill_operator.base.errors import Failure
from skill_operator.cli.clients.workspaces import (
    RemoteFile,
    WorkspaceClient,
    batches,
    files_at,
    is_executable,
    joined,
    whole_or_not_at_all,
)
from skill_operator.cli.output import USAGE_ERROR, fail, note, one_line
from skill_operator.cli.progress import progress_bar
from skill_operator.runner.workspace.protocol import path_problem

T = TypeVar("T")

_AT_ONCE = 3


@dataclass(frozen=True)
class PlannedUpload:
    source: Path
    path: str
    """Where it goes in the workspace."""
    size: int
    is_empty_folder: bool = False


@dataclass(frozen=True)
class PlannedDownload:
    file: RemoteFile
    target: Path


def name_of(source: str) -> str:
    """Returns the name that a copy gets in a folder. As with cp, `DIR/.` is only its contents."""
    name = source.rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") else name


def plan_uploads(sources: Sequence[tuple[Path, str]]) -> list[PlannedUpload]:
    """Lists the files of each source, under the path beside it. A fault ends the command."""
    uploads: dict[str, PlannedUpload] = {}
    for source, path in sources:
        try:
            found = list(_files_in(source, path, _real(source)))
        except OSError as error:
            fail(f"cannot read {one_line(error.filename)}: {error.strerror}", USAGE_ERROR)
        for upload in found:
            if problem := path_problem(upload.path):
                fix = "Nothing was copied. Give it another name, or pack it in an archive"
                fail(f"the path {upload.path!r} in the workspace {problem}. {fix}", USAGE_ERROR)
            if (first := uploads.setdefault(upload.path, upload)) != upload:
                fail(f"{first.source} and {upload.source} would both be {upload.path}", USAGE_ERROR)
    return list(uploads.values())


def _files_in(source: Path, path: str, top: Path) -> Iterator[PlannedUpload]:
    if not source.is_dir():
        size = source.stat().st_size
        if not source.is_file():
            fail(f"{source} is neither a regular file nor a folder", USAGE_ERROR)
        yield PlannedUpload(source, path, size)
        return
    entries = sorted(source.iterdir())
    if not entries and path:
        yield PlannedUpload(source, path, 0, is_empty_folder=True)
    for entry in entries:
        # A link that leaves the folder could lead to a file that the user does not mean to send.
        is_file = entry.is_file() and _real(entry).is_relative_to(top)
        if is_file or (entry.is_dir() and not entry.is_symlink()):
            yield from _files_in(entry, joined(path, entry.name), top)
        else:
            why = "is neither a file, a folder nor a link to a file that is copied"
            note(f"warning: left out {one_line(entry)}, which {why}")


def plan_downloads(files: Sequence[RemoteFile], path: str, target: Path) -> list[PlannedDownload]:
    """Lists the downloads that make `target` a copy of the file or folder at `path`."""
    return [
        PlannedDownload(
            file, target if file.path == path else inside(target, file.path[len(path) :])
        )
        for file in files_at(files, path)
    ]


def plan_folders(folders: Sequence[str], path: str, target: Path) -> list[Path]:
    """Lists where empty folders go if `target` becomes a copy of the folder at `path`."""
    return [target if each == path else inside(target, each[len(path) :]) for each in folders]


def make_folders(folders: Iterable[Path]) -> None:
    for folder in folders:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            fail(f"cannot make the folder {one_line(folder)}: {error.strerror}")


def inside(folder: Path, path: str) -> Path:
    """Returns where a path that a workspace names lies in a folder, which it must not leave."""
    parts = path.removeprefix("/").split("/")
    target = folder.joinpath(*parts)
    is_plain = "\0" not in path and {"", ".", ".."}.isdisjoint(parts)
    if not is_plain or not _real(target.parent).is_relative_to(_real(folder)):
        fail(f"{path.removeprefix('/')!r} would be written outside {folder}, so nothing was copied")
    return target


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _read(source: Path) -> tuple[bytes, bool]:
    with source.open("rb") as file:
        return file.read(), is_executable(file)


async def upload_all(client: WorkspaceClient, id: str, uploads: Sequence[PlannedUpload]) -> None:
    async def upload(batch: list[PlannedUpload]) -> None:
        first, *others = batch
        try:
            if others:
                await client.upload_batch(id, {each.path: _read(each.source) for each in batch})
                advance(sum(each.size for each in batch))
            else:
                await client.upload(id, first.path, first.source, advance)
        except Failure as failure:
            more = f" and {len(others)} more" if others else ""
            message = f"cannot copy {one_line(first.source)}{more}: {failure.message}"
            raise Failure(failure.kind, message, hint=failure.hint) from failure

    await client.make_folders(id, [each.path for each in uploads if each.is_empty_folder])
    uploads = [each for each in uploads if not each.is_empty_folder]
    title = _title("Uploading", [each.path for each in uploads])
    with progress_bar(title, sum(each.size for each in uploads)) as advance:
        await _for_each(batches(uploads, lambda each: (each.path, each.size)), upload)


async def download_all(
    client: WorkspaceClient, id: str, downloads: Sequence[PlannedDownload]
) -> None:
    async def download(batch: list[PlannedDownload]) -> None:
        for folder in {each.target.parent for each in batch}:
            folder.mkdir(parents=True, exist_ok=True)
        if len(batch) == 1:
            await client.download(id, batch[0].file, batch[0].target, advance)
            return
        contents = await client.read_batch(id, [each.file for each in batch])
        for each, content in zip(batch, contents, strict=True):
            with whole_or_not_at_all(each.target, each.file.executable) as file:
                advance(file.write(content))

    title = _title("Downloading", [each.file.path for each in downloads])
    with progress_bar(title, sum(each.file.size for each in downloads)) as advance:
        await _for_each(batches(downloads, lambda each: (each.file.path, each.file.size)), download)


def _title(verb: str, paths: Sequence[str]) -> str:
    return f"{verb} {paths[0]}" if len(paths) == 1 else f"{verb} {len(paths)} files"


async def _for_each(items: Iterable[T], move: Callable[[T], Awaitable[object]]) -> None:
    """Moves the items, a few at once. The first error stops the others, and is raised."""
    pending = iter(items)

    async def work() -> None:
        for item in pending:
            await move(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(work())
    except ExceptionGroup as errors:
        if isinstance(error := errors.exceptions[0], OSError):
            file = error.filename2 or error.filename or "a file"
            fail(f"cannot copy {one_line(file)}: {error.strerror or error}")
        raise error from None
