"""Defines what the pipeline needs from an executor."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from skill_operator.base.reply import Reply
from skill_operator.calls.context import Call, NestedRequest
from skill_operator.calls.stages.choose import Choice

CallNested = Callable[[NestedRequest, object], Awaitable[Reply]]
"""Takes a nested call with its input through the pipeline. Raises a Failure if it never ran."""


class OutdatedChoice(Exception):
    """The chosen revision may no longer be the right one, so the pipeline must choose again."""


class Executor(Protocol):
    async def execute(self, call: Call, choice: Choice) -> Reply:
        """Runs the call on the chosen revision, and returns its output or its failure.

        Raises a Failure if the call cannot be started or followed, and OutdatedChoice if the
        choice stops holding while the call waits.
        """
