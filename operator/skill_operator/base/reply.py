"""Defines the outcome of a call that reached a runner."""

import json
from dataclasses import dataclass
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure


@dataclass(frozen=True)
class Reply:
    seconds: float
    """How long the skill ran."""
    text: bytes = b"null"
    """The output as JSON, exactly as the runner sent it."""
    failure: Failure | None = None
    logs: str = ""
    workspace: str | None = None
    """The workspace in which the call saved files."""
    saved: tuple[str, ...] = ()
    """The first of those files."""
    crashed: bool = False
    """True if a script answered, but ended in a traceback or a signal."""

    @property
    def outcome(self) -> str:
        """The word for it in an audit line."""
        return self.failure.kind if self.failure else ErrorKind.CRASHED if self.crashed else "ok"

    @property
    def output(self) -> Any:
        """Parses the text each time. The value can take thirty times the memory of the text."""
        return json.loads(self.text)
