"""Shares out the memory in which a gateway moves workspaces' files."""

from skill_operator.calls.budget import Budget, Claim, no_room
from skill_operator.storage.objects import TRANSFER_BYTES

_TOTAL_BYTES = 192 * 2**20
_MANIFEST_BYTES = 2 * 2**20
"""Every request counts for this much, since it holds the workspace's list of files."""
_WAIT_SECONDS = 300


class Transfers:
    def __init__(self) -> None:
        self._budget = Budget(_TOTAL_BYTES)

    def claim(self, owner: str) -> Claim:
        return Claim(self._budget, owner)

    async def reserve(self, claim: Claim, moving: int) -> None:
        """Waits for room to open a workspace and to move this many bytes."""
        if not await claim.wait(_MANIFEST_BYTES + min(moving, TRANSFER_BYTES), _WAIT_SECONDS):
            raise no_room()
