"""Speaks to runners. It tells a call that never started from one whose result is lost."""

import hashlib
import hmac
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.contract.schema import Checker, Mismatch
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.wire import OnLine, Unreachable, Wire

Progress = Callable[[str, Any], object]
"""Takes an event's name and data."""


@lru_cache(maxsize=4096)
def sign(key: bytes, subject: str) -> str:
    return hmac.digest(key, subject.encode(), "sha256").hex()


def token_hash(key: bytes, revision: Revision) -> str:
    """All that a pod holds, so that no skill can learn the token."""
    return hashlib.sha256(sign(key, revision.uid).encode()).hexdigest()


class NotStarted(Exception):
    """The runner did nothing, so the request is safe to send elsewhere."""

    def __init__(self, *, absent: bool) -> None:
        self.absent = absent
        """No runner of that revision listens there."""


@dataclass(frozen=True)
class Runner:
    """One pod, or one local process."""

    id: str
    """Changes when it restarts."""
    revision: Revision
    address: str
    ready: bool
    """Its process runs. It may not listen yet: a readiness probe would say so only later."""
    due: bool = False
    """It is a Job's, and its one call is to run now."""


@dataclass(frozen=True)
class Reply:
    seconds: float
    output: Any = None
    failure: Failure | None = None
    logs: str = ""


def read_reply(line: dict[str, Any], revision: Revision, checker: Checker) -> Reply:
    """Holds a runner's last line against the contract."""
    seconds, logs = line.get("seconds", 0), line.get("logs", "")
    if error := line.get("error"):
        listed = revision.contract.errors.get(error["code"])
        hint = listed.hint or listed.meaning if listed else None
        kind = "evicted" if error["kind"] == "interrupted" else error["kind"]
        failure = Failure(kind, error["message"], code=error["code"], hint=hint)
        return Reply(seconds, failure=failure, logs=logs)
    try:
        checker.output(line["output"])
    except Mismatch as mismatch:
        message = f"the output breaks the contract: {mismatch}"
        failure = Failure("invalid_output", message, details=mismatch.problems)
        return Reply(seconds, failure=failure, logs=logs)
    return Reply(seconds, line["output"], logs=logs)


class Link:
    def __init__(self, key: bytes) -> None:
        self.key, self._wire = key, Wire()

    async def aclose(self) -> None:
        self._wire.close()

    async def call(
        self,
        revision: Revision,
        address: str,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Returns the runner's last line. Cancelling this kills the call."""
        last: dict[str, Any] = {}

        def on_line(text: bytes) -> None:
            line = json.loads(text)
            if progress and "event" in line:
                progress(line["event"], line["data"])
            else:
                last.update(line)

        headers = {**(headers or {}), **({"X-Skill-Progress": "1"} if progress else {})}
        request = self._request("POST /call", revision, headers, body)
        # Other gateways' calls may be ahead of this one in the runner's queue.
        await self._exchange(address, request, 4 * revision.longest_call + 10, on_line)
        return last

    async def ask(self, runner: Runner, what: str) -> dict[str, Any]:
        """`what` is check, seal, unseal or ack. A check waits for the skill's imports."""
        route, seconds = ("GET /check", 150) if what == "check" else (f"POST /{what}", 5)
        request = self._request(route, runner.revision, {}, b"")
        answer: dict[str, Any] = json.loads(await self._exchange(runner.address, request, seconds))
        return answer

    def _request(
        self, route: str, revision: Revision, headers: Mapping[str, str], body: bytes
    ) -> bytes:
        """Header values must be printable ASCII, as those of `Call.context` are."""
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        token = f"Authorization: Bearer {sign(self.key, revision.uid)}"
        head = f"{route} HTTP/1.1\r\n{token}\r\n{fields}Content-Length: {len(body)}\r\n\r\n"
        return head.encode() + body

    async def _exchange(
        self, address: str, request: bytes, seconds: float, on_line: OnLine | None = None
    ) -> bytes:
        try:
            status, body = await self._wire.exchange(address, request, seconds, on_line)
        except Unreachable as error:
            raise NotStarted(absent=isinstance(error.__cause__, ConnectionRefusedError)) from error
        except ConnectionError as error:
            raise Failure("lost", "the skill's runner went away before it answered") from error
        if status in (401, 503):
            raise NotStarted(absent=status == 401)
        if status != 200:
            raise Failure("too_large" if status == 413 else "lost", f"the runner answered {status}")
        return body
