"""Defines the context that a call carries from its front, through the stages, to its executor.

A front hands in a `CallRequest`. The pipeline admits it, and returns a `Call`, which adds the
caller and what the request holds while it lasts. Requests that only read, such as a listing, have
the same context.
"""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from skill_operator.api.revision import Revision
from skill_operator.api.run import Nesting
from skill_operator.api.skill import Track
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Crash, Reply
from skill_operator.calls.budget import Claim
from skill_operator.calls.runner_client import Progress
from skill_operator.calls.tickets.parent import Parent
from skill_operator.calls.tracing.pending import PendingSpan

_REQUEST_ID = re.compile(r"[-\w.:]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TRACESTATE = re.compile(r"[ -~]{1,512}")


class Action(StrEnum):
    """What a request is for, as its audit line names it."""

    CALL = "call"
    FOLLOW = "follow"
    CANCEL = "cancel"
    LIST = "list"
    READ = "read"
    CONTROL = "control"
    SEARCH_SKILLS = "search_skills"
    READ_SKILL = "read_skill"
    READ_WORKSPACE = "read_workspace"
    WRITE_WORKSPACE = "write_workspace"
    MCP = "mcp"
    """An MCP message that is not known to call a tool."""
    REQUEST = "request"
    """A request that was refused before its path was read."""


class CacheUse(StrEnum):
    """How a skill's cache took part in a call."""

    MISS = "miss"
    HIT = "hit"
    COALESCED = "coalesced"
    """It shared the result of an equal call in flight."""
    STALE = "stale"
    """The call failed, and an expired result answered."""


@dataclass(frozen=True)
class Caller:
    """The user or service account that a token belongs to."""

    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """It is kept, since each call looks its caller's rights up."""
        return hash((self.name, self.groups, self.uid, self.extra))


@dataclass(slots=True)
class CallRequest:
    """What a front hands in. The front fills in the rest once it has read the body."""

    headers: Mapping[str, str]
    """The HTTP headers, with their names in lower case."""
    address: str = ""
    """The IP address that the request came from."""
    input: object = None
    """A value, or its `Text`. A call that waits holds text, which takes far less memory."""
    confirmed: bool = False
    """True if a person has confirmed the call."""
    background: bool = False
    """True if the call must become a run, whatever the skill's mode."""
    split_hash: int | None = None
    """The hash that assigns the call to a track. Only a stored run brings one with it."""
    workspace: str | None = None
    """The id of the workspace in which the call starts."""
    progress: Progress | None = None
    nesting: Nesting | None = None
    """Set for a nested call, and for a first call whose skill uses others."""
    precheck_only: bool = False
    """True while only the skill's pre-check is asked for."""
    span: PendingSpan | None = None
    """Set on admission, if spans are exported."""
    id: str = field(init=False)

    def __post_init__(self) -> None:
        headers = self.headers
        offered = headers.get("x-request-id")
        self.id = offered if offered and _REQUEST_ID.fullmatch(offered) else os.urandom(16).hex()
        if "x-skill-confirm" in headers and headers["x-skill-confirm"].lower() == "true":
            self.confirmed = True
        self.workspace = headers.get("x-skill-workspace", self.workspace)
        if "idempotency-key" in headers and self.idempotency_key:
            # Only a run is stored, so only a run can be found again from any gateway.
            self.background = True

    @property
    def idempotency_key(self) -> str | None:
        return None if self.precheck_only else self.headers.get("idempotency-key")

    @property
    def forwarded_headers(self) -> dict[str, str]:
        """The only headers that reach a runner."""
        if "x-skill-spill" in self.headers and self.headers["x-skill-spill"].lower() == "true":
            return self.trace_headers | {"X-Skill-Spill": "true"}
        return self.trace_headers

    @property
    def trace_headers(self) -> dict[str, str]:
        """The request's id and a well-formed trace context, which nested calls inherit."""
        forwarded = {"X-Request-Id": self.id}
        if self.span:
            return forwarded | self.span.begun().headers
        if "traceparent" in self.headers and _TRACEPARENT.fullmatch(self.headers["traceparent"]):
            forwarded["traceparent"] = self.headers["traceparent"]
            if _TRACESTATE.fullmatch(self.headers.get("tracestate", "")):
                forwarded["tracestate"] = self.headers["tracestate"]
        return forwarded


@dataclass(frozen=True)
class NestedRequest:
    """What a skill, a workflow or a fallback hands in, in the place of a caller's token."""

    parent: Parent
    name: str
    deadline: float | None
    is_fallback: bool = False
    step: str | None = None
    """The id of the workflow's step that makes the call."""


@dataclass(slots=True)
class CallRecord:
    """What has been learned about a request, for its audit line, metrics and reply headers.

    A request can be refused at any stage, so any part may be missing.
    """

    request_id: str | None = None
    action: Action = Action.CALL
    skill: ObjectKey | None = None
    """The skill that was asked for."""
    authorised: bool = False
    """True once the skill is known to exist and to admit the caller."""
    caller: str | None = None
    revision: str | None = None
    version: str | None = None
    track: Track | None = None
    workspace: str | None = None
    """The workspace that was used, once it is known to be the caller's."""
    crashed: bool = False
    """True if a script answered, but ended in a traceback or a signal."""
    crash: Crash | None = None
    stderr: str = ""
    becomes_run: bool = False
    """True from the moment when a run is being created, before `run` names it."""
    run: ObjectKey | None = None
    parent: Parent | None = None
    cache: CacheUse | None = None
    age: int | None = None
    """The seconds for which the cache has kept the result."""
    fallback: str | None = None
    """The skill that answered in this one's place."""
    fell_back_from: str | None = None
    span: PendingSpan | None = None
    started: float = field(default_factory=time.monotonic)


@dataclass(slots=True)
class MemoryClaims:
    """The parts of the gateway's memory that one request holds."""

    input: Claim = field(default_factory=Claim)
    reply: Claim = field(default_factory=Claim)
    progress: Claim = field(default_factory=Claim)
    """For the progress events that the caller has not read yet."""
    transfer: Claim = field(default_factory=Claim)
    """For a workspace that the request has opened."""


@dataclass(slots=True)
class Attempts:
    """What a call keeps while it tries pods, even if its revision is chosen again."""

    place: Claim | None = None
    """Its place in the skill's queue."""
    began: float = 0
    """When it took that place, by the event loop's clock."""
    lost: list[Reply] = field(default_factory=list)
    """The replies of the tries that may have run, and that are being repeated."""


@dataclass(slots=True)
class Call:
    """The context of an admitted request. Its front closes it once the reply has been sent."""

    request: CallRequest
    caller: Caller
    record: CallRecord = field(default_factory=CallRecord)
    memory: MemoryClaims = field(default_factory=MemoryClaims)
    attempts: Attempts = field(default_factory=Attempts)
    abandoned: bool = False
    """True once the caller has hung up."""
    on_hang_up: Callable[[], object] | None = None
    nested: NestedRequest | None = None

    def as_parent(self, revision: Revision) -> Parent:
        request = self.request
        return Parent.of(
            revision,
            self.caller.name,
            confirmed=request.confirmed,
            headers=request.trace_headers,
            nesting=request.nesting,
            workspace=request.workspace,
        )

    def close(self) -> None:
        self.memory.input.close()
        self.memory.reply.close()
        self.memory.progress.close()
        self.memory.transfer.close()

    def hang_up(self) -> None:
        """Notes that the caller has gone. A call that has not started will not start."""
        self.abandoned = True
        if self.on_hang_up:
            self.on_hang_up()

    @contextlib.asynccontextmanager
    async def until_hang_up(self, deadline: float | None = None) -> AsyncIterator[None]:
        """Ends a wait with `cancelled` if the caller hangs up, or TimeoutError at the deadline."""

        def stop_waiting() -> None:
            if not timeout.expired():
                timeout.reschedule(0)

        if self.abandoned:
            raise caller_hung_up()
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                self.on_hang_up = stop_waiting
                yield
        except TimeoutError:
            if self.abandoned:
                raise caller_hung_up() from None
            raise
        finally:
            self.on_hang_up = None


def caller_hung_up() -> Failure:
    return Failure(ErrorKind.CANCELLED, "the caller hung up")
