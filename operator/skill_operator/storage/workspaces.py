"""Creates, opens and expires workspaces.

Each lies under `workspaces/v1/OWNER/ID/`, so another caller cannot name it, and one prefix holds
all of it. A gateway remembers the latest manifests, but the store confirms one at each use.
"""

import asyncio
import contextlib
import hashlib
import logging
import os
import random
import re
import time
from collections.abc import Callable

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.storage.ledger import Ledger
from skill_operator.storage.objects import ObjectStore
from skill_operator.storage.workspace import Workspace, no_workspace

log = logging.getLogger(__name__)

_ROOT = "workspaces/v1"
_ID = re.compile(r"ws-[0-9a-f]{32}")
_LONGEST_SWEEP_SECONDS = 600


def owner_of(caller: str) -> str:
    """Returns the name under which a caller's workspaces are stored."""
    return hashlib.sha256(caller.encode()).hexdigest()[:32]


def new_id() -> str:
    return f"ws-{os.urandom(16).hex()}"


class Workspaces:
    def __init__(
        self,
        store: ObjectStore | None,
        limits: WorkspaceLimits,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._store, self.limits, self._clock = store, limits, clock

    @property
    def enabled(self) -> bool:
        return self._store is not None

    async def create(self, caller: str) -> Workspace:
        return await self.open_as(owner_of(caller), new_id(), create=True)

    async def open(
        self, caller: str, id: str, *, for_seconds: float = 0, create: bool = False
    ) -> Workspace:
        """Returns a caller's workspace as it is now. This is a use, which puts off its expiry.

        With `for_seconds`, it lasts at least that long, as for a call that outlasts the usual time.
        """
        return await self.open_as(owner_of(caller), id, for_seconds=for_seconds, create=create)

    async def open_as(
        self,
        owner: str,
        id: str,
        *,
        for_seconds: float = 0,
        create: bool = False,
        to_change: bool = False,
    ) -> Workspace:
        workspace = self._handle(owner, id)
        if not _ID.fullmatch(id):
            raise no_workspace()
        try:
            await workspace.load(to_change=to_change and not create)
        except Failure as failure:
            if not create or failure.kind != ErrorKind.NOT_FOUND:
                raise
            await workspace.create()
        await workspace.put_off_expiry(for_seconds)
        return workspace

    async def expire_forever(self) -> None:
        """Deletes expired workspaces until it is cancelled. Every gateway may do so at once."""
        while self.enabled:
            try:
                await self.expire()
            except Failure as failure:
                log.warning("cannot delete expired workspaces: %s", failure)
            pause = min(self.limits.ttl_seconds / 4, _LONGEST_SWEEP_SECONDS)
            await asyncio.sleep(random.uniform(0.5, 1) * pause)

    async def expire(self) -> None:
        for owner in await self._required_store().folders(_ROOT):
            # In this order, a workspace that is being created is never taken for a leftover.
            stored = await self._required_store().folders(f"{_ROOT}/{owner}")
            entries = await self._ledger(owner).entries()
            for id in {*stored, *entries}:
                if id not in entries or entries[id].expires <= self._clock():
                    # One that cannot be read must not keep the others from expiring.
                    with contextlib.suppress(Failure):
                        await self._expire_or_record(owner, id)

    async def _expire_or_record(self, owner: str, id: str) -> None:
        workspace = self._handle(owner, id)
        manifest = await workspace.destroy(only_if_expired=True)
        if manifest:
            await self._ledger(owner).record(id, manifest)

    def _handle(self, owner: str, id: str) -> Workspace:
        prefix = f"{_ROOT}/{owner}/{id}"
        store, ledger = self._required_store(), self._ledger(owner)
        return Workspace(id, prefix, store, ledger, self.limits, self._clock)

    def _ledger(self, owner: str) -> Ledger:
        return Ledger(self._required_store(), f"{_ROOT}/{owner}", self.limits.caller_bytes)

    def _required_store(self) -> ObjectStore:
        if not self._store:
            message = "workspaces need the chart's storage.url or storage.claim, and neither is set"
            raise Failure(ErrorKind.NO_STORAGE, message)
        return self._store
