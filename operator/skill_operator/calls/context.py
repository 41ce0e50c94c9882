"""One request, as every front hands it to the pipeline, and what is learned on its way."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field

from skill_operator.api.skill import Track
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.budget import Claim
from skill_operator.calls.routes import Route, Target
from skill_operator.calls.runner_client import Progress
from skill_operator.calls.stages.authorise import Caller
from skill_operator.calls.validation import parsed

_REQUEST_ID = re.compile(r"[-\w.:]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TRACESTATE = re.compile(r"[ -~]{1,512}")


def hung_up() -> Failure:
    return Failure(ErrorKind.CANCELLED, "the caller hung up")


@dataclass
class Call:
    headers: Mapping[str, str]
    """With names in lower case."""
    key: ObjectKey | None = None
    action: str = "call"
    input: object = None
    """A value, or `Text`. A call that waits holds text, which takes far less memory."""
    address: str = ""
    """The IP address that the request came from."""
    confirmed: bool = False
    background: bool = False
    """It is to be a run, whatever the skill's mode."""
    hashed_key: int | None = None
    """Given where the key is no longer at hand."""
    progress: Progress | None = None
    id: str = field(init=False)

    caller: Caller | None = None
    route: Route | None = None
    target: Target | None = None
    track: Track | None = None
    run: ObjectKey | None = None

    request: Claim = field(default_factory=Claim)
    reply: Claim = field(default_factory=Claim)
    backlog: Claim = field(default_factory=Claim)
    """The memory held for its input, its result and its unsent progress, until `close`."""
    abandoned: bool = False
    """Its caller has hung up."""
    on_hang_up: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        offered = self.headers.get("x-request-id", "")
        self.id = offered if _REQUEST_ID.fullmatch(offered) else os.urandom(16).hex()
        self.confirmed |= self.headers.get("x-skill-confirm", "").lower() == "true"

    @property
    def value(self) -> object:
        """Parses the input each time. Do not keep the result across an `await`."""
        return parsed(self.input)

    def __copy__(self) -> "Call":
        """The copy outlives the request, so it has no claims and its caller cannot hang up."""
        twin = object.__new__(Call)
        fresh = {"request": Claim(), "reply": Claim(), "backlog": Claim()}
        vars(twin).update(vars(self), **fresh, abandoned=False, on_hang_up=None)
        return twin

    def close(self) -> None:
        for claim in (self.request, self.reply, self.backlog):
            claim.close()

    def hang_up(self) -> None:
        """Notes that the caller has gone. A call that has not started will not start."""
        self.abandoned = True
        if self.on_hang_up:
            self.on_hang_up()

    @contextlib.asynccontextmanager
    async def while_wanted(self, deadline: float | None = None) -> AsyncIterator[None]:
        """Ends a wait with `cancelled` if the caller hangs up, or TimeoutError at the deadline."""
        if self.abandoned:
            raise hung_up()
        try:
            async with asyncio.timeout_at(deadline) as limit:
                self.on_hang_up = lambda: None if limit.expired() else limit.reschedule(0)
                yield
        except TimeoutError:
            if self.abandoned:
                raise hung_up() from None
            raise
        finally:
            self.on_hang_up = None

    @property
    def token(self) -> str | None:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token.strip() or None if scheme.lower() == "bearer" else None

    @property
    def context(self) -> dict[str, str]:
        """The only headers that reach a skill."""
        context = {"X-Request-Id": self.id}
        for name, pattern in (("traceparent", _TRACEPARENT), ("tracestate", _TRACESTATE)):
            if not pattern.fullmatch(value := self.headers.get(name, "")):
                break
            context[name] = value
        return context
