"""Moves files between this computer and a gateway's workspaces, in chunks and checked by hash."""

import base64
import contextlib
import hashlib
import io
import json
import os
import secrets
import stat
from collections.abc import (
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

from yarl import URL

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.cli.clients.gateway import GatewayClient, patiently

T = TypeVar("T")
Advance = Callable[[int], object]
"""Is told how many more bytes have been moved."""

_CHUNK = 2**18
_BATCH_BYTES = 3 * 2**20
"""The size of a batch as JSON. A gateway takes 4 MiB."""
_BATCH_FILES = 1000


@dataclass(frozen=True)
class RemoteFile:
    path: str
    size: int
    sha256: str
    executable: bool = False


@dataclass(frozen=True)
class WorkspaceListing:
    id: str
    size: int
    expires: str
    files: list[RemoteFile]
    empty_folders: list[str]

    def has_folder(self, path: str) -> bool:
        inside = any(file.path.startswith(f"{path}/") for file in self.files)
        return inside or bool(self.empty_folders_at(path))

    def empty_folders_at(self, path: str) -> list[str]:
        return [each for each in self.empty_folders if _lies_at(each, path)]


def batches(files: Iterable[T], path_and_size: Callable[[T], tuple[str, int]]) -> Iterator[list[T]]:
    """Groups small files, so that each group moves in one request. A large file stands alone.

    Each request reads the workspace's list of files, so one for each file would be slow.
    """
    batch: list[T] = []
    total = 0
    for file in files:
        path, size = path_and_size(file)
        if size > _CHUNK:
            yield [file]
            continue
        encoded = size * 4 // 3 + len(json.dumps(path)) + 48
        if len(batch) == _BATCH_FILES or total + encoded > _BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(file)
        total += encoded
    if batch:
        yield batch


def joined(folder: str, name: str) -> str:
    """Joins two parts of a path in a workspace, whose top folder is the empty path."""
    return "/".join(filter(None, (folder, name)))


def files_at(files: Sequence[RemoteFile], path: str) -> list[RemoteFile]:
    """Returns the file at a path, or all files in the folder there."""
    return [file for file in files if _lies_at(file.path, path)]


def _lies_at(path: str, place: str) -> bool:
    return not place or f"{path}/".startswith(f"{place}/")


def is_executable(file: BinaryIO) -> bool:
    return bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)


def _ignore(_count: int) -> None:
    pass


class WorkspaceClient:
    """Its methods raise Failure, and OSError for a file on this computer."""

    def __init__(self, gateway: GatewayClient) -> None:
        self._gateway = gateway

    async def create(self) -> str:
        """Makes an empty workspace, and returns its id."""
        created = await patiently(lambda: self._gateway.request_json("POST", "/v1/workspaces"))
        return str(created["id"])

    async def listing(self, id: str) -> WorkspaceListing:
        body = await patiently(lambda: self._gateway.request_json("GET", _url(id)))
        files = list(map(_remote_file, body["files"]))
        return WorkspaceListing(
            body["id"], body["size"], body["expires"], files, body["empty_folders"]
        )

    async def remove(self, id: str, path: str | None = None) -> None:
        """Deletes a file or a folder or, with no path, the workspace."""
        await patiently(lambda: self._change("DELETE", _url(id, path)))

    async def upload_batch(self, id: str, contents: Mapping[str, tuple[bytes, bool]]) -> None:
        """Stores several small files as one step. Each path has bytes and an executable bit."""
        files = {
            path: {"base64": base64.b64encode(data).decode(), "executable": executable}
            for path, (data, executable) in contents.items()
        }
        body = json.dumps({"files": files}).encode()
        await patiently(lambda: self._change("PATCH", _url(id), body))

    async def make_folders(self, id: str, paths: Iterable[str]) -> None:
        for batch in batches(filter(None, paths), lambda path: (path, 0)):
            body = json.dumps({"files": {}, "empty_folders": batch}).encode()
            await patiently(partial(self._change, "PATCH", _url(id), body))

    async def _change(self, method: str, url: URL, body: bytes | None = None) -> None:
        headers = {"Content-Type": "application/json"} if body else {}
        request = self._gateway.request(method, url, body, headers, lost_hint="Do it again.")
        async with request as response:
            if response.status != 204:
                raise await self._gateway.failure_in(response)

    async def upload(
        self, id: str, path: str, source: Path | BinaryIO, advance: Advance = _ignore
    ) -> RemoteFile:
        """Stores a regular file, given by its path or already open, as `path` in the workspace."""
        if isinstance(source, Path):
            with source.open("rb") as file:
                return await self.upload(id, path, file, advance)
        return await patiently(lambda: self._put(id, path, source, advance))

    async def _put(self, id: str, path: str, file: BinaryIO, advance: Advance) -> RemoteFile:
        size, digest, sent = os.fstat(file.fileno()).st_size, hashlib.sha256(), 0

        async def chunks() -> AsyncIterator[bytes]:
            nonlocal sent
            while sent < size:
                chunk = os.pread(file.fileno(), min(_CHUNK, size - sent), sent)
                if not chunk:
                    raise OSError(f"{path} became shorter while it was sent")
                digest.update(chunk)
                sent += len(chunk)
                advance(len(chunk))
                yield chunk

        headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        if size > _CHUNK:
            headers["Expect"] = "100-continue"  # A file that cannot fit is refused unsent.
        url = _url(id, path).with_query(executable=json.dumps(is_executable(file)))
        request = self._gateway.request(
            "PUT", url, chunks(), headers, lost_hint="Copy the file again."
        )
        try:
            async with request as response:
                stored = await self._gateway.read_json(response)
        except Failure:
            advance(-sent)
            raise
        if stored["sha256"] != digest.hexdigest():
            raise Failure(ErrorKind.LOST, f"{path} was damaged on its way", hint="Copy it again.")
        return _remote_file(stored)

    async def download(
        self, id: str, file: RemoteFile, target: Path, advance: Advance = _ignore
    ) -> None:
        """Writes a file to `target`, which appears or changes only once the file is whole."""
        with whole_or_not_at_all(target, file.executable) as opened:
            await self.read(id, file, opened, advance)

    async def read_batch(self, id: str, files: Sequence[RemoteFile]) -> list[bytes]:
        """Returns the contents of one of `batches`, fetched in one request."""
        url, body = _url(id) / "contents", json.dumps([file.sha256 for file in files]).encode()

        async def attempt() -> io.BytesIO:
            async with self._gateway.request(
                "POST", url, body, lost_hint="Copy again."
            ) as response:
                if response.status != 200:
                    raise await self._gateway.failure_in(response)
                return io.BytesIO(await response.read())

        received = await patiently(attempt)
        contents = [received.read(file.size) for file in files]
        for file, content in zip(files, contents, strict=True):
            if hashlib.sha256(content).hexdigest() != file.sha256:
                raise _not_as_listed(file)
        return contents

    async def read(
        self, id: str, file: RemoteFile, sink: BinaryIO, advance: Advance = _ignore
    ) -> None:
        """Writes a file's bytes to `sink`. If they are not those of the listing, it raises."""

        async def attempt() -> bool:
            digest, received = hashlib.sha256(), 0
            async with self._gateway.request("GET", _url(id, file.path)) as response:
                if response.status != 200:
                    raise await self._gateway.failure_in(response)
                async for chunk in response.content.iter_chunked(_CHUNK):
                    received += len(chunk)
                    if received > file.size:
                        return False
                    digest.update(chunk)
                    sink.write(chunk)
                    advance(len(chunk))
            return digest.hexdigest() == file.sha256

        if not await patiently(attempt):
            raise _not_as_listed(file)


def _remote_file(listed: Mapping[str, Any]) -> RemoteFile:
    return RemoteFile(listed["path"], listed["size"], listed["sha256"], listed["executable"])


def _not_as_listed(file: RemoteFile) -> Failure:
    message = f"{file.path} changed or was damaged while it was copied"
    return Failure(ErrorKind.CONFLICT, message, hint="Copy it again.")


@contextlib.contextmanager
def whole_or_not_at_all(target: Path, executable: bool) -> Iterator[BinaryIO]:
    """Yields a new file, which takes the target's place if the block succeeds."""
    draft = target.with_name(f".skillctl-{secrets.token_hex(8)}.part")
    mode = 0o777 if executable else 0o666
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as opened:
            yield opened
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _url(id: str, path: str | None = None) -> URL:
    """Builds a route's path, in which no part of a file's name has a meaning for the URL."""
    parts = [id] if path is None else [id, "files", *path.split("/")]
    if not {"", ".", ".."}.isdisjoint(parts):
        message = f"{path or id!r} is not a path in a workspace"
        raise Failure(ErrorKind.INVALID_INPUT, message, hint="Leave out '.', '..' and '//'.")
    encoded = (quote(part, safe="", errors="surrogateescape") for part in parts)
    return URL("/v1/workspaces/" + "/".join(encoded), encoded=True)
