"""Opens skills' files for requests, one skill at a time, since 1 MiB can unpack to 32 MiB.

Those opened last are kept, since an agent reads several files of a skill in a row.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from skill_operator.api.artifact import Artifact
from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.routes import RouteTable
from skill_operator.runner.bundle.archive import Member, Members

T = TypeVar("T")
OpenArtifact = Callable[[Artifact], Awaitable[Members]]

KEPT_BYTES = 16 * 2**20
_BYTES_PER_FILE = 2**10


class _Unpacked(NamedTuple):
    revision: Revision
    members: Members
    size: int


class Bundles:
    def __init__(self, routes: RouteTable, open_artifact: OpenArtifact | None = None) -> None:
        self._routes, self._open_artifact = routes, open_artifact
        self._unpacking = asyncio.Lock()
        self._callers: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._kept: dict[ObjectKey, _Unpacked] = {}
        """One revision of each skill, with the one that was used last at the end."""
        self._kept_bytes = 0
        routes.listeners.append(self._forget)

    async def read(
        self,
        call: Call,
        revision: Revision,
        pick: Callable[[Members], T],
        *,
        outline: bool = False,
        upcoming: Iterable[Revision] = (),
    ) -> T:
        """Returns what `pick` takes from the files. It runs in a thread.

        With `outline`, only the documents and the names are sure to be right, and no registry is
        needed. `upcoming` has the revisions that the request will read next.
        """

        async def unpack(members: Members | None) -> T:
            try:
                members = members or await self._unpacked(revision, upcoming)
                return await asyncio.to_thread(pick, members)
            finally:
                self._unpacking.release()

        async with call.until_hang_up():
            fetched = None
            if self._open_artifact and revision.artifact and not outline:
                fetched = await self._open_artifact(revision.artifact)
            # Each caller has one request in the shared queue, so its others delay only itself.
            async with self._callers.setdefault(call.caller.name, asyncio.Lock()):
                await self._unpacking.acquire()
                # A thread cannot be cancelled, so the turn lasts until it ends.
                return await asyncio.shield(unpack(fetched))

    async def _unpacked(self, revision: Revision, upcoming: Iterable[Revision]) -> Members:
        key = ObjectKey(revision.namespace, revision.skill)
        unpacked = self._forget(key)
        if not unpacked or unpacked.revision is not revision:
            files = await self._routes.read_files(revision, upcoming)
            members = {path: Member.of(data) for path, data in files.items()}
            size = sum(len(path) + len(data) + _BYTES_PER_FILE for path, data in files.items())
            unpacked = _Unpacked(revision, members, size)
        if 0 < unpacked.size <= KEPT_BYTES:
            self._kept[key] = unpacked
            self._kept_bytes += unpacked.size
            while self._kept_bytes > KEPT_BYTES:
                self._forget(next(iter(self._kept)))
        return unpacked.members

    def _forget(self, key: ObjectKey) -> _Unpacked | None:
        unpacked = self._kept.pop(key, None)
        self._kept_bytes -= unpacked.size if unpacked else 0
        return unpacked
