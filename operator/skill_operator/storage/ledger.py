"""Keeps the size and the expiry of all of one caller's workspaces in one object.

The caller's total is checked against it, and expiry reads it in place of every manifest. The
manifests are the truth, and expiry corrects the ledger from them.
"""

import json
from typing import NamedTuple

from skill_operator.storage.manifest import WorkspaceManifest, workspace_full
from skill_operator.storage.objects import ObjectStore

_MIB = 2**20


class LedgerEntry(NamedTuple):
    mebibytes: int
    expires: float
    """The workspace does not expire sooner than this."""


def mebibytes(manifest: WorkspaceManifest) -> int:
    """Returns what a workspace counts for. An empty one counts too, which bounds their number."""
    return max(1, -(-manifest.size // _MIB))


class Ledger:
    def __init__(self, store: ObjectStore, owner_prefix: str, max_bytes: int) -> None:
        self._store, self._key = store, f"{owner_prefix}/ledger.json"
        self._limit = max_bytes // _MIB

    async def entries(self) -> dict[str, LedgerEntry]:
        return _parse(await self._store.get(self._key))

    async def check_room(self, id: str, manifest: WorkspaceManifest) -> None:
        self._check_room(await self.entries(), id, manifest)

    async def record(
        self, id: str, manifest: WorkspaceManifest | None, *, growing: bool = False
    ) -> None:
        """Notes a workspace, or with None its end. A `growing` one must fit the caller's total."""

        async def change(data: bytes | None) -> bytes | None:
            entries = _parse(data)
            entries.pop(id, None)
            if manifest:
                if growing:
                    self._check_room(entries, id, manifest)
                entries[id] = LedgerEntry(mebibytes(manifest), manifest.expires)
            return json.dumps(entries, sort_keys=True).encode() if entries else None

        await self._store.update(self._key, change)

    def _check_room(
        self, entries: dict[str, LedgerEntry], id: str, manifest: WorkspaceManifest
    ) -> None:
        others = sum(entry.mebibytes for name, entry in entries.items() if name != id)
        if others + mebibytes(manifest) > self._limit:
            raise workspace_full(
                f"one caller's workspaces hold at most {self._limit} MiB in all, "
                f"and this caller's others hold {others} MiB"
            )


def _parse(data: bytes | None) -> dict[str, LedgerEntry]:
    try:
        return {id: LedgerEntry(*entry) for id, entry in json.loads(data or b"{}").items()}
    except (ValueError, TypeError, AttributeError):
        return {}  # Expiry writes it anew.
