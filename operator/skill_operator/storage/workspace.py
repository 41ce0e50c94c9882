"""Reads and changes one workspace.

Content is stored first, and one conditional write of the manifest then makes it part of the
workspace. So a change appears whole or not at all, whatever fails and whoever writes meanwhile.
"""

import asyncio
import contextlib
import hashlib
import os
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Mapping,
)
from dataclasses import replace

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.diagnostics import quote
from skill_operator.runner.workspace.protocol import FOLDER_HASH
from skill_operator.runner.workspace.tree import parents
from skill_operator.storage.ledger import Ledger, mebibytes
from skill_operator.storage.manifest import (
    ANY,
    Change,
    StoredFile,
    WorkspaceManifest,
    check_path,
    file_changed,
    too_large,
)
from skill_operator.storage.objects import ObjectStore, part_keys

SMALL_BYTES = 2**18
SMALL_AT_ONCE = 16
"""Small files move side by side, since each waits for the store far longer than it transfers."""
_NO_FILE = StoredFile("", 0)
_SLACK = 1.01
"""An expiry is set this much further than it must be, so that few uses have to write one."""


class ContentMissing(Exception):
    """A change names content that was not uploaded, and that the workspace no longer holds."""


def no_workspace() -> Failure:
    hint = "A workspace is shown only to its caller, and only until it expires. Make a new one."
    return Failure(ErrorKind.NOT_FOUND, "there is no such workspace", hint=hint)


class Workspace:
    """One request's handle on a workspace. `Workspaces` makes it."""

    manifest: WorkspaceManifest
    """The workspace as this handle last saw it."""

    def __init__(
        self,
        id: str,
        prefix: str,
        store: ObjectStore,
        ledger: Ledger,
        limits: WorkspaceLimits,
        clock: Callable[[], float],
    ) -> None:
        self.id, self._prefix, self._key = id, prefix, f"{prefix}/manifest.json"
        self._store, self._ledger, self._limits, self._clock = store, ledger, limits, clock
        self._uploads: list[StoredFile] = []
        self._replaced: dict[str, int] = {}
        self._may_be_behind = False

    @property
    def files(self) -> dict[str, StoredFile]:
        """The files by path, in order, without the empty folders."""
        return {
            path: file for path, file in sorted(self.manifest.entries.items()) if path[-1] != "/"
        }

    @property
    def empty_folders(self) -> list[str]:
        entries = self.manifest.entries
        folders = {path[:-1] for path in entries if path[-1] == "/"}
        for path in entries if folders else ():  # A folder's entry stays when a file is put in it.
            folders.difference_update(parents(path.removesuffix("/")))
        return sorted(folders)

    def file(self, path: str) -> StoredFile:
        check_path(path)
        if path not in self.manifest.entries:
            raise _no_file(path)
        return self.manifest.entries[path]

    def read(
        self, file: StoredFile, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes]:
        """Yields a range of a file's bytes. Raises `conflict` if the file is replaced meanwhile."""
        return self._read([(file.object, start, file.size if end is None else min(end, file.size))])

    def read_all(self, files: list[StoredFile]) -> AsyncGenerator[bytes]:
        """Yields the bytes of the files, one after another."""
        return self._read([(file.object, 0, file.size) for file in files])

    async def _read(self, ranges: list[tuple[str, int, int]]) -> AsyncGenerator[bytes]:
        chunks = self._store.read_many(
            (self._object_key(name), start, end) for name, start, end in ranges
        )
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
        except KeyError as missing:
            await self.load()
            if missing.args[0] in map(self._object_key, self.manifest.objects):
                message = "the store has lost the content of a file"
                raise Failure(ErrorKind.STORAGE_FAILED, message) from None
            raise file_changed() from None

    def with_hashes(self, hashes: list[str]) -> list[StoredFile]:
        """Returns the content for each hash. Raises `conflict` if one is no longer there."""
        held = self.manifest.by_hash
        if not held.keys() >= set(hashes):
            raise file_changed()
        return [held[sha256] for sha256 in hashes]

    async def write(
        self,
        path: str,
        content: bytes | AsyncIterable[bytes],
        *,
        size: int | None = None,
        base: str | None = ANY,
        executable: bool | None = None,
    ) -> StoredFile:
        """Stores one file. With `size`, one that cannot fit is refused before it is read.

        With a `base`, it raises `conflict` unless the path still has that hash, or None no file.
        Without `executable`, the path keeps the bit that it has.
        """
        check_path(path)
        if isinstance(content, bytes):
            size = len(content)
        before = self.manifest.entries.get(path, _NO_FILE)
        await self.check({path: Change(base, StoredFile("new", size or 0))})
        room = max(self._limits.max_bytes - self.manifest.size, 0) + before.size
        executable = before.executable if executable is None else executable
        async with self.changing():
            file = (await self.upload(content, room))._replace(executable=executable)
            await self.commit({path: Change(base, file)})
        return file

    async def write_all(
        self,
        contents: Mapping[str, bytes],
        executable: Mapping[str, bool],
        empty_folders: Iterable[str] = (),
    ) -> None:
        """Stores many small files as one step. A path that `executable` lacks keeps its bit."""
        changes = {}
        for path in empty_folders:
            check_path(path)
            changes[f"{path}/"] = Change(ANY, StoredFile(FOLDER_HASH, 0))
        for path, data in contents.items():
            check_path(path)
            bit = executable.get(path, self.manifest.entries.get(path, _NO_FILE).executable)
            file = StoredFile(hashlib.sha256(data).hexdigest(), len(data), bit)
            changes[path] = Change(ANY, file)
        await self.check(changes)
        pending = iter(set(contents.values()))

        async def upload_some() -> None:
            for data in pending:
                await self.upload(data, len(data))

        async with self.changing():
            uploads = (upload_some() for _ in range(SMALL_AT_ONCE))
            for error in filter(None, await asyncio.gather(*uploads, return_exceptions=True)):
                raise error
            await self.commit(changes)

    async def delete(self, path: str) -> None:
        """Deletes a file, or a folder with all that is in it."""
        path = path.removesuffix("/")
        check_path(path)
        paths = [each for each in self.manifest.entries if f"{each}/".startswith(f"{path}/")]
        if not paths:
            raise _no_file(path)
        async with self.changing():
            await self.commit(dict.fromkeys(paths, Change(ANY, None)))

    # The steps of a change, for writers that change many files at once.

    async def check(self, changes: Mapping[str, Change], save: str = "") -> None:
        """Raises what `commit` would raise now, so that nothing is uploaded in vain."""
        try:
            merged = self.manifest.merged(changes, self._limits, save)
        except Failure:
            if not self._may_be_behind:
                raise
            await self.load()
            merged = self.manifest.merged(changes, self._limits, save)
        if mebibytes(merged) > mebibytes(self.manifest) + 1:
            await self._ledger.check_room(self.id, merged)

    @contextlib.asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Deletes afterwards what the block has uploaded in vain, and what it has replaced."""
        try:
            yield
        finally:
            uploads, replaced = self._uploads, self._replaced
            self._uploads, self._replaced = [], {}
            await self._delete_unused(replaced | {file.object: file.size for file in uploads})

    async def upload(self, content: bytes | AsyncIterable[bytes], limit: int) -> StoredFile:
        """Stores content for a later `commit`, and returns it with the hash that it really has."""
        name, digest = os.urandom(12).hex(), hashlib.sha256()

        async def hashed() -> AsyncIterator[bytes]:
            size = 0
            async for chunk in _one_chunk(content) if isinstance(content, bytes) else content:
                size += len(chunk)
                if size > limit:
                    raise too_large(self._limits)
                digest.update(chunk)
                yield chunk

        size = await self._store.write_parts(self._object_key(name), hashed())
        self._uploads.append(StoredFile(digest.hexdigest(), size, object=name))
        return self._uploads[-1]

    async def commit(self, changes: Mapping[str, Change], save: str = "") -> None:
        """Makes all the changes as one step. It belongs inside `changing`.

        A writer that may send its changes again names them by `save`, so that they count once.
        """
        uploads, after, save = self._uploads, self.manifest, save or os.urandom(8).hex()

        async def merge(data: bytes | None) -> bytes:
            nonlocal after
            self._uploads = uploads
            before = self.manifest = self._unexpired(data)
            # Content that the workspace already holds is preferred, so that it is stored once.
            contents = {file.sha256: file for file in uploads} | before.by_hash
            located = {path: _located(change, contents) for path, change in changes.items()}
            after = before.merged(located, self._limits, save)
            if mebibytes(after) > mebibytes(before):
                await self._ledger.record(self.id, after, growing=True)
            # A write that fails may still have happened, so its content must stay from here on.
            self._uploads = []
            return after.dump()

        await self._store.update(self._key, merge)
        before, self.manifest, self._uploads = self.manifest, after, uploads
        touched = (before.entries.get(path, _NO_FILE) for path in changes)
        self._replaced |= {file.object: file.size for file in touched if file.object}
        if mebibytes(after) < mebibytes(before):
            with contextlib.suppress(Failure):
                await self._ledger.record(self.id, after)

    # Its life.

    async def create(self) -> None:
        self.manifest = WorkspaceManifest(self._clock() + self._limits.ttl_seconds * _SLACK, {})
        await self._ledger.record(self.id, self.manifest, growing=True)

        async def unless_there(data: bytes | None) -> bytes:
            self.manifest = self._unexpired(data or self.manifest.dump())
            return self.manifest.dump()

        await self._store.update(self._key, unless_there)

    async def load(self, *, to_change: bool = False) -> None:
        """For a change, the manifest that this gateway saw last will do: `commit` finds it out."""
        self._may_be_behind = to_change
        if to_change:
            with contextlib.suppress(Failure):
                self.manifest = self._unexpired(self._store.last_seen(self._key))
                return
        self.manifest = self._unexpired(await self._store.get(self._key))

    async def put_off_expiry(self, at_least_seconds: float) -> None:
        seconds = max(self._limits.ttl_seconds, at_least_seconds)

        async def renew(data: bytes | None) -> bytes:
            manifest = self._unexpired(data)
            expires = max(manifest.expires, self._clock() + seconds * _SLACK)
            self.manifest = replace(manifest, expires=expires)
            return self.manifest.dump()

        if self.manifest.expires < self._clock() + seconds:
            with contextlib.suppress(Failure):  # A store that is full can still be read.
                await self._store.update(self._key, renew)

    async def destroy(self, *, only_if_expired: bool = False) -> WorkspaceManifest | None:
        """Deletes the workspace with its content. Returns its manifest if it was spared."""
        spared = None

        async def end(data: bytes | None) -> bytes | None:
            nonlocal spared
            manifest = (
                WorkspaceManifest.parse(data) if data is not None and only_if_expired else None
            )
            spared = manifest if manifest and manifest.expires > self._clock() else None
            return data if spared else None

        await self._store.update(self._key, end)
        if not spared:
            await self._store.delete_under(self._prefix)
            await self._ledger.record(self.id, None)
        return spared

    def _unexpired(self, data: bytes | None) -> WorkspaceManifest:
        manifest = None if data is None else WorkspaceManifest.parse(data)
        if not manifest or manifest.expires <= self._clock():
            raise no_workspace()
        return manifest

    def _object_key(self, name: str) -> str:
        return f"{self._prefix}/content/{name}"

    async def _delete_unused(self, objects: Mapping[str, int]) -> None:
        """Deletes content that the manifest does not list. What is left goes at expiry."""
        unused = objects.keys() - self.manifest.objects.keys() if objects else ()
        keys = [key for name in unused for key in part_keys(self._object_key(name), objects[name])]
        if keys:
            with contextlib.suppress(Failure):
                await self._store.delete(keys)


def _located(change: Change, contents: Mapping[str, StoredFile]) -> Change:
    """Returns the change with the name and the true size of its content."""
    file = change.file
    if not file or not file.size:
        return change._replace(file=file and file._replace(object=""))
    if file.sha256 not in contents:
        raise ContentMissing
    return change._replace(file=contents[file.sha256]._replace(executable=file.executable))


def _no_file(path: str) -> Failure:
    message = f"the workspace has no file {quote(path)}"
    return Failure(ErrorKind.NOT_FOUND, message, hint="List the workspace to see its files.")


async def _one_chunk(data: bytes) -> AsyncIterator[bytes]:
    yield data
