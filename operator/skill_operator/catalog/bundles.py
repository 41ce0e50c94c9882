"""Unpacks skills' files for requests, one at a time, since 1 MiB can unpack to 32 MiB."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from skill_operator.api.revision import Revision
from skill_operator.calls.context import Call
from skill_operator.calls.routes import RouteTable
from skill_operator.contract.definition import Files

T = TypeVar("T")


class Bundles:
    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes
        self._unpacking = asyncio.Lock()
        self._callers: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def read(self, call: Call, revision: Revision, pick: Callable[[Files], T]) -> T:
        """Returns what `pick` takes from the files. It runs in a thread, and the rest is freed."""

        async def unpack() -> T:
            try:
                return await asyncio.to_thread(pick, await self._routes.read_files(revision))
            finally:
                self._unpacking.release()

        # Each caller has one request in the shared queue, so its others delay only itself.
        async with call.until_hang_up(), self._callers.setdefault(call.caller.name, asyncio.Lock()):
            await self._unpacking.acquire()
            # A thread cannot be cancelled, so the turn lasts until it ends.
            return await asyncio.shield(unpack())
