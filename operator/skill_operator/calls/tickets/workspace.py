"""Signs the ticket with which a runner reaches the workspace of one call.

The ticket names one workspace and soon expires. The runner keeps it from the skill.
"""

import hmac
import time
from collections.abc import Iterable
from typing import NamedTuple

from skill_operator.base.signing import is_signed

TRANSFER_SECONDS = 1800
"""The time that a call may spend on moving its workspace, on top of the skill's own."""


class Ticket(NamedTuple):
    owner: str
    workspace: str
    new: bool = False
    """True if the workspace is made only when the call has files that its result cannot hold."""
    shared: bool = False
    """True if a new workspace is that of a workflow's steps, so that it is fetched and saved."""

    def signed(self, signing_key: bytes, expires: int) -> str:
        text = f"{self.owner}.{self.workspace}.{int(self.new)}.{expires}"
        return f"{text}.{hmac.digest(signing_key, f'workspace/{text}'.encode(), 'sha256').hex()}"

    @classmethod
    def verified(cls, token: str, signing_keys: Iterable[bytes]) -> "Ticket | None":
        """Returns the ticket in a token, unless it is forged or has expired."""
        try:
            owner, workspace, new, until, _ = token.split(".")
            ticket, expires = cls(owner, workspace, new == "1"), int(until)
        except ValueError:
            return None
        genuine = is_signed(token.encode(), signing_keys, lambda key: ticket.signed(key, expires))
        return ticket if genuine and expires > time.time() else None
