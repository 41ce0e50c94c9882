"""One request, as every front hands it to the pipeline, and what is learned on its way."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from skill_operator.api.names import Key
from skill_operator.api.skill import Track
from skill_operator.contract import exact_json
from skill_operator.gateway.access import Caller
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Progress
from skill_operator.gateway.routes import Route, Target

_REQUEST_ID = re.compile(r"[-\w.:]{1,128}", re.ASCII)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_TRACESTATE = re.compile(r"[ -~]{1,512}")


@dataclass
class Call:
    headers: Mapping[str, str]
    """With names in lower case."""
    key: Key | None = None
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
    run: Key | None = None

    def __post_init__(self) -> None:
        offered = self.headers.get("x-request-id", "")
        self.id = offered if _REQUEST_ID.fullmatch(offered) else os.urandom(16).hex()
        self.confirmed |= self.headers.get("x-skill-confirm", "").lower() == "true"

    @property
    def value(self) -> object:
        """Parses the input each time. Do not keep the result across an `await`."""
        if not isinstance(self.input, exact_json.Text):
            return self.input
        try:
            return exact_json.loads(self.input.json)
        except ValueError as error:
            raise Failure("malformed_json", f"the body is not JSON: {error}") from None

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
