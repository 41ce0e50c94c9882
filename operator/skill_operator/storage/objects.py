"""Reads and writes objects in a bucket or a folder, through obstore.

Each method raises `storage_failed` if the store is down or full, or refuses the request.
"""

import asyncio
import contextlib
import fcntl
import logging
import os
import random
import re
import shutil
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
)
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import obstore
from obstore import exceptions
from obstore.store import LocalStore, from_url
from obstore.store import ObjectStore as Backend

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.storage.recent import RecentValues

log = logging.getLogger(__name__)

PART_BYTES = 4 * 2**20
"""Large content is stored as objects of this size.

Unlike the parts of a multipart upload, they can be listed and deleted after a crash.
"""
_PARTS_IN_FLIGHT = 2
TRANSFER_BYTES = (_PARTS_IN_FLIGHT + 1) * PART_BYTES
"""The most memory that one transfer holds."""
READ_BYTES = TRANSFER_BYTES // 2
"""The most that a read holds."""
_READS_AT_ONCE = 32
_UPDATE_TRIES = 40
_OS_ERROR = re.compile(r"^\[Errno (\d+)\]|\(os error (\d+)\)")
"""The number of an error of the OS, as Python and obstore write it."""


_Change = Callable[[bytes | None], Awaitable[bytes | None]]


class _Version(NamedTuple):
    data: bytes
    condition: Any
    """What a conditional write must name to replace exactly this version."""


class _Part(NamedTuple):
    key: str
    number: int
    offset: int
    length: int


@contextlib.contextmanager
def _as_failure(in_folder: bool) -> Iterator[None]:
    """Logs the store's own words, which hold its address, and gives the caller only the cause."""
    try:
        yield
    except (exceptions.BaseError, OSError) as error:
        words = str(error).partition("\n")[0]
        log.warning("the store failed: %s", words)
        cause, hint = "is down, or cannot take more", None
        if "No space left" in words:
            cause = "is full"
        elif in_folder and (number := _OS_ERROR.search(str(error))):
            cause = f"cannot use its folder: {os.strerror(int(number[1] or number[2]))}"
            hint = "Have the folder mended. On your own computer, XDG_STATE_HOME says where it is."
        elif isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError):
            cause = "refused the gateway's login"
        elif isinstance(error, FileNotFoundError):
            cause = "has no such bucket"
        raise Failure(ErrorKind.STORAGE_FAILED, f"the store {cause}", hint=hint) from None


class ObjectStore(ABC):
    _is_folder = False

    def __init__(self) -> None:
        self._updating: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._seen: RecentValues[_Version] = RecentValues()

    async def get(self, key: str) -> bytes | None:
        version = await self._version(key)
        return version.data if version else None

    def last_seen(self, key: str) -> bytes | None:
        """Returns what this process last read or updated at a key, which may be out of date."""
        version = self._seen.get(key)
        return version.data if version else None

    async def put(self, key: str, data: bytes | bytearray) -> None:
        """Writes an object, which appears whole or not at all."""
        self._seen.drop(key)
        with _as_failure(self._is_folder):
            await obstore.put_async(self._backend, key, data, use_multipart=False)

    async def delete(self, keys: list[str]) -> None:
        with _as_failure(self._is_folder):
            await obstore.delete_async(self._backend, keys)

    async def delete_under(self, prefix: str) -> None:
        with _as_failure(self._is_folder):
            async for found in obstore.list(self._backend, prefix, chunk_size=1000):
                await obstore.delete_async(self._backend, [each["path"] for each in found])

    async def folders(self, prefix: str) -> list[str]:
        """Returns the names that follow the prefix in the keys of deeper objects."""
        with _as_failure(self._is_folder):
            found = await obstore.list_with_delimiter_async(self._backend, prefix)
        return [path.rpartition("/")[2] for path in found["common_prefixes"]]

    async def update(self, key: str, change: _Change) -> None:
        """Replaces an object by what `change` makes of it. None stands for no object.

        If another process has written the object meanwhile, `change` is called again.
        """
        async with self._updating.setdefault(key, asyncio.Lock()):
            if await self._update_last_seen(key, change):
                return
            for attempt in range(_UPDATE_TRIES):
                old = await self._version(key)
                new = await change(old.data if old else None)
                if new == (old.data if old else None) or await self._replace(key, old, new):
                    return
                await asyncio.sleep(random.uniform(0, 0.005 * attempt))
        raise Failure(ErrorKind.STORAGE_FAILED, "too many writers change one object in the store")

    async def _update_last_seen(self, key: str, change: _Change) -> bool:
        """Saves a read if the object has not changed since. Only a conditional write can show that.

        So a refusal, a deletion or no change at all must be decided again on a fresh read.
        """
        if not (old := self._seen.get(key)):
            return False
        try:
            new = await change(old.data)
        except Exception:
            return False
        return new not in (None, old.data) and await self._replace(key, old, new)

    async def write_parts(self, key: str, chunks: AsyncIterable[bytes]) -> int:
        """Stores a stream under a key that was never used before, and returns its size.

        If that fails, the parts that were written are deleted.
        """
        writes: deque[asyncio.Task[None]] = deque()
        size = 0
        try:
            async for part in _in_parts(chunks):
                writes.append(asyncio.create_task(self.put(f"{key}.{size // PART_BYTES}", part)))
                size += len(part)
                del part
                if len(writes) >= _PARTS_IN_FLIGHT:
                    await writes.popleft()
            while writes:
                await writes.popleft()
        except BaseException:
            await asyncio.gather(*writes, return_exceptions=True)
            with contextlib.suppress(Failure):
                await self.delete(part_keys(key, size))
            raise
        return size

    async def read_parts(self, key: str, start: int, end: int) -> AsyncIterator[bytes]:
        """Yields a range of what `write_parts` stored. Raises KeyError if a part is gone."""
        async with contextlib.aclosing(self.read_many([(key, start, end)])) as chunks:
            async for chunk in chunks:
                yield chunk

    async def read_many(self, ranges: Iterable[tuple[str, int, int]]) -> AsyncGenerator[bytes]:
        """Yields such ranges one after another. It reads ahead, since each waits for the store."""
        parts = deque(part for each in ranges for part in _parts_of(*each))
        ahead: deque[asyncio.Task[memoryview]] = deque()
        held = 0
        try:
            while parts or ahead:
                while (
                    parts and len(ahead) < _READS_AT_ONCE and held + parts[0].length <= READ_BYTES
                ):
                    held += parts[0].length
                    ahead.append(asyncio.create_task(self._read_part(parts.popleft())))
                with await ahead.popleft() as view:
                    for at in range(0, len(view), 2**18):
                        yield bytes(view[at : at + 2**18])
                    held -= len(view)
        finally:
            for read in ahead:
                read.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    async def _read_part(self, part: _Part) -> memoryview:
        with _as_failure(self._is_folder):
            try:
                data = await obstore.get_range_async(
                    self._backend,
                    f"{part.key}.{part.number}",
                    start=part.offset,
                    length=part.length,
                )
            except FileNotFoundError:
                raise KeyError(part.key) from None
        if len(data) != part.length:
            raise KeyError(part.key)
        return memoryview(data)

    async def _version(self, key: str) -> _Version | None:
        seen = self._seen.get(key)
        # A folder's tag is a file's inode, size and time, which two versions can share.
        tag = seen.condition.get("e_tag") if seen and not self._is_folder else None
        with _as_failure(self._is_folder):
            try:
                options: Any = {"if_none_match": tag} if tag else None
                found = await obstore.get_async(self._backend, key, options=options)
            except exceptions.NotModifiedError:
                return seen
            except FileNotFoundError:
                self._seen.drop(key)
                return None
            meta = found.meta
            return self._note(key, bytes(await found.bytes_async()), meta)

    def _note(self, key: str, data: bytes, meta: Mapping[str, Any]) -> _Version:
        condition = {name: meta[name] for name in ("e_tag", "version") if meta.get(name)}
        self._seen.put(key, version := _Version(data, condition), len(data))
        return version

    @property
    @abstractmethod
    def _backend(self) -> Backend: ...

    @abstractmethod
    async def _replace(self, key: str, old: _Version | None, new: bytes | None) -> bool:
        """Writes or deletes an object. Returns False if it is no longer the `old` one."""


class BucketStore(ObjectStore):
    """A bucket of S3 or its kin. obstore reads the login from the environment."""

    def __init__(self, url: str, options: dict[str, str], ca: bytes | None = None) -> None:
        client: Any = {"allow_http": True, "connect_timeout": "3s", "timeout": "20s"}
        if ca:
            client["root_certificate"] = ca
        retries: Any = {"max_retries": 4, "retry_timeout": timedelta(seconds=10)}
        config: Any = options
        super().__init__()
        self._bucket = from_url(url, config=config, client_options=client, retry_config=retries)
        self._keeps_conditions = False

    @property
    def _backend(self) -> Backend:
        return self._bucket

    async def _replace(self, key: str, old: _Version | None, new: bytes | None) -> bool:
        if new is None:
            self._seen.drop(key)
            await self.delete([key])
            return True
        if not self._keeps_conditions:
            await self._check_conditions()
        return await self._put_if(key, new, old.condition if old else "create")

    async def _put_if(self, key: str, data: bytes, condition: Any) -> bool:
        with _as_failure(self._is_folder):
            try:
                written = await obstore.put_async(self._backend, key, data, mode=condition)
            except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
                return False
            except FileNotFoundError:
                if condition == "create":
                    raise
                return False  # The object has been deleted.
        if written["e_tag"]:
            self._note(key, data, written)
        return True

    async def _check_conditions(self) -> None:
        """Refuses a store that ignores conditions, since it would lose overlapping changes."""
        key = f"probes/{os.urandom(8).hex()}"
        await self.put(key, b"first")
        first = await self._version(key)
        await self.put(key, b"second")
        ignores = first and await self._put_if(key, b"third", first.condition)
        await self.delete([key])
        if ignores:
            message = "the store ignores conditional writes (If-Match), which workspaces need"
            raise Failure(ErrorKind.STORAGE_FAILED, message)
        self._keeps_conditions = True


class FolderStore(ObjectStore):
    """A folder, which several processes may share. It has no conditional writes, but has locks."""

    _is_folder = True

    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root = root

    @cached_property
    def _backend(self) -> Backend:
        """The folder is made at its first use, so that skills are served even if it cannot be."""
        self._root.mkdir(0o700, parents=True, exist_ok=True)
        return LocalStore(self._root)

    async def delete(self, keys: list[str]) -> None:
        def unlink() -> None:
            for key in keys:
                (self._root / key).unlink(missing_ok=True)

        with _as_failure(self._is_folder):
            await asyncio.to_thread(unlink)

    async def delete_under(self, prefix: str) -> None:
        """Also deletes half-written files, which a listing leaves out."""
        with _as_failure(self._is_folder), contextlib.suppress(FileNotFoundError):
            await asyncio.to_thread(shutil.rmtree, self._root / prefix)

    async def _replace(self, key: str, old: _Version | None, new: bytes | None) -> bool:
        def replace() -> bool:
            path = self._root / key
            with (self._root / "lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if (path.read_bytes() if path.exists() else None) != (old.data if old else None):
                    return False
                if new is None:
                    path.unlink()
                else:
                    obstore.put(self._backend, key, new, use_multipart=False)
                return True

        with _as_failure(self._is_folder):
            replaced = await asyncio.to_thread(replace)
        self._seen.drop(key)
        if replaced and new is not None:
            self._note(key, new, {})
        return replaced


def part_keys(key: str, size: int) -> list[str]:
    """Lists the objects in which `write_parts` stores this many bytes."""
    return [f"{key}.{start // PART_BYTES}" for start in range(0, size, PART_BYTES)]


def _parts_of(key: str, start: int, end: int) -> Iterator[_Part]:
    while start < end:
        number, offset = divmod(start, PART_BYTES)
        length = min(end - start, PART_BYTES - offset)
        yield _Part(key, number, offset, length)
        start += length


async def _in_parts(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytearray]:
    part = bytearray()
    async for chunk in chunks:
        rest = memoryview(chunk)
        while len(part) + len(rest) >= PART_BYTES:
            room = PART_BYTES - len(part)
            part += rest[:room]
            yield part
            part, rest = bytearray(), rest[room:]
        part += rest
    if part:
        yield part
