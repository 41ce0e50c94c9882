"""Opens a link to each worker that is called often, and says which calls may take it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.calls.workers.link import WorkerLink
from skill_operator.runner.inside import CALL_HEADERS, frames

CALL_ID = "X-Skill-Call"
_BUSY_CALLS, _BUSY_SECONDS = 8, 1
"""A worker gets a link once it has answered this many calls within that time."""
_VARIABLES = {header: CALL_HEADERS[header.lower()] for header in ("X-Request-Id", *CALL_HEADERS)}

HandOver = Callable[[Revision, str], Awaitable[tuple[str, asyncio.Transport] | None]]
"""Asks the runner at an address for a link. Gives its name and its connection, or None."""


def variables_of(headers: Mapping[str, str], stdin: bytes) -> dict[str, str] | None:
    """Returns what a worker is told besides its input, or None if the call needs the runner.

    Any header that is not meant for the skill needs the runner, so no ticket can reach a link.
    """
    if len(stdin) > frames.LONGEST:
        return None
    variables = {}
    for name, value in headers.items():
        if name in _VARIABLES:
            variables[_VARIABLES[name]] = value
        elif name != CALL_ID:
            return None
    return variables


class WorkerLinks:
    def __init__(self, hand_over: HandOver) -> None:
        self._hand_over = hand_over
        self._usable: dict[tuple[str, str], WorkerLink] = {}
        """By the revision's UID and the runner's address."""
        self._all: set[WorkerLink] = set()
        self._answers: dict[tuple[str, str], int] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def get(self, revision: Revision, address: str) -> WorkerLink | None:
        return self._usable.get((revision.uid, address))

    def count_answer(self, revision: Revision, address: str, seconds: float) -> None:
        """Notes a call that could have taken a link. On one, a call may wait for `seconds`."""
        key = revision.uid, address
        count = self._answers[key] = self._answers.get(key, 0) + 1
        if count == 1:
            asyncio.get_running_loop().call_later(_BUSY_SECONDS, self._answers.pop, key, None)
        if count == _BUSY_CALLS and key not in self._usable:
            self.in_background(self._open(revision, address, seconds))

    def withdraw(self, id: str) -> bool:
        """Keeps a call from starting. Returns False if it is on no link."""
        return any(link.withdraw(id) for link in self._all)

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for link in list(self._all):
            link.abort()

    async def _open(self, revision: Revision, address: str, seconds: float) -> None:
        key = revision.uid, address

        def forget() -> None:
            del self._usable[key]
            self._answers.pop(key, None)

        if handed := await self._hand_over(revision, address):
            name, transport = handed
            if key in self._usable:
                transport.abort()
                return
            link = self._usable[key] = WorkerLink(
                name, transport, seconds, forget, self._all.discard
            )
            self._all.add(link)
