"""Speaks to runners. It tells a call that never started from one whose result is lost."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.base.signing import sign
from skill_operator.calls.budget import Claim
from skill_operator.calls.connection_pool import (
    LONGEST_LINE,
    ConnectionPool,
    LineReader,
    Unreachable,
)
from skill_operator.contract.exact_json import Text
from skill_operator.contract.schema import Checker, Mismatch

_OUTPUT, _ERROR = b'{"output":', b'{"error":'
ENVELOPE = 64
"""Bytes of a last line that are not its output."""

Progress = Callable[[str, Any], object]
"""Takes an event's name and data."""


def token_hash(key: bytes, revision: Revision) -> str:
    """All that a pod holds, so that no skill can learn the token."""
    return hashlib.sha256(sign(key, revision.uid).encode()).hexdigest()


class NotStarted(Exception):
    """The runner did nothing, so the request is safe to send elsewhere."""

    def __init__(self, *, absent: bool) -> None:
        self.absent = absent
        """Nothing listens there."""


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


def read_reply(line: bytes, revision: Revision, checker: Checker) -> Reply:
    """Splits a runner's last line, and checks the output against the contract."""
    if not line.startswith(_OUTPUT):
        fields = json.loads(line)
        failure = _failure(fields["error"], revision)
        return Reply(fields.get("seconds", 0), failure=failure, logs=fields.get("logs", ""))
    # Only the logs follow the seconds, and a quote inside a string is always escaped.
    end = line.rindex(b',"seconds":')
    text, fields = _one_line(line[len(_OUTPUT) : end]), json.loads(b"{" + line[end + 1 :])
    seconds, logs = fields["seconds"], fields.get("logs", "")
    try:
        checker.output_text(text)
    except Mismatch as mismatch:
        message = f"the output breaks the contract: {mismatch}"
        failure = Failure(ErrorKind.INVALID_OUTPUT, message, details=mismatch.problems)
        return Reply(seconds, failure=failure, logs=logs)
    return Reply(seconds, text, logs=logs)


def _event(line: bytes, exact: bool) -> tuple[str, Any]:
    event = json.loads(line)
    if not exact:
        return event["event"], event["data"]
    return event["event"], Text(_one_line(line[line.index(b',"data":') + 8 : -1]))


def _one_line(text: bytes) -> bytes:
    """A carriage return is only a space in JSON, but it ends a line of server-sent events."""
    return text.replace(b"\r", b" ")


def _failure(error: dict[str, Any], revision: Revision) -> Failure:
    listed = revision.contract.errors.get(error["code"])
    hint = listed.hint or listed.meaning if listed else None
    kind = ErrorKind.parse(error["kind"], default=ErrorKind.CRASHED)
    if error["kind"] == "interrupted":
        kind = ErrorKind.EVICTED
    # The call ran, so only the skill itself may ask for a retry.
    if kind.retryable and kind != ErrorKind.TRANSIENT:
        kind = ErrorKind.CRASHED
    return Failure(kind, error["message"], code=error["code"], hint=hint)


def _dropped(lines: LineReader, limit: int) -> bytes:
    """The last line that stands for one that was dropped."""
    message = f"the result is over the limit of {limit / 2**20:g} MiB"
    if lines.crowded_out:
        message = "the call ran, but unread replies left no room in the gateway for its result"
    error = {"kind": ErrorKind.OUTPUT_TOO_LARGE, "code": None, "message": message}
    return json.dumps({"error": error}).encode()


class RunnerClient:
    def __init__(self, *signing_keys: bytes) -> None:
        self.signing_keys = list(signing_keys)
        """The platform's keys, newest first. A runner knows the one that it was started with."""
        self._connections = ConnectionPool()

    @property
    def signing_key(self) -> bytes:
        return self.signing_keys[0]

    async def aclose(self) -> None:
        self._connections.close()

    async def call(
        self,
        revision: Revision,
        address: str,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        progress: Progress | None = None,
        *,
        limit: int = LONGEST_LINE,
        claim: Claim | None = None,
        exact: bool = False,
    ) -> bytes:
        """Returns the runner's last line, for `read_reply`. Cancelling this kills the call.

        An output of more than about `limit` bytes is dropped as it arrives, and the line then
        says `output_too_large`. So is one for which `claim` finds no room. With `exact`, an
        event's data is passed on as `Text`.
        """
        last, claim = b"", claim or Claim()

        def on_line(line: bytes) -> None:
            nonlocal last
            if line.startswith((_OUTPUT, _ERROR)):
                last = line
                return
            claim.resize(0)
            if progress:
                progress(*_event(line, exact))

        headers = {**(headers or {}), **({"X-Skill-Progress": "1"} if progress else {})}
        # Other gateways' calls may be ahead of this one in the runner's queue.
        seconds, lines = (
            4 * revision.longest_call + 30,
            LineReader(on_line, limit + ENVELOPE, claim),
        )
        await self._exchange(revision, address, "POST /call", headers, body, seconds, lines)
        return last or _dropped(lines, limit)

    async def withdraw(self, revision: Revision, address: str, headers: Mapping[str, str]) -> None:
        """Has the runner refuse the call with this `X-Skill-Call`, unless it has started."""
        with contextlib.suppress(NotStarted, Failure):  # an older runner has no such route
            await self._exchange(revision, address, "POST /withdraw", headers, b"", 5)

    async def ask(self, runner: Runner, what: str, body: bytes = b"") -> dict[str, Any]:
        """`what` is check, parse, seal, unseal or ack. The first two wait for the imports."""
        route = "GET /check" if what == "check" else f"POST /{what}"
        seconds = 150 if what in ("check", "parse") else 5
        text = await self._exchange(runner.revision, runner.address, route, {}, body, seconds)
        answer: dict[str, Any] = json.loads(text)
        return answer

    async def _exchange(
        self,
        revision: Revision,
        address: str,
        route: str,
        headers: Mapping[str, str],
        body: bytes,
        seconds: float,
        lines: LineReader | None = None,
    ) -> bytes:
        """Header values must be printable ASCII, as those of `Call.context` are."""
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        for key in self.signing_keys:
            token = f"Authorization: Bearer {sign(key, revision.uid)}"
            head = f"{route} HTTP/1.1\r\n{token}\r\n{fields}Content-Length: {len(body)}\r\n\r\n"
            try:
                status, answer = await self._connections.exchange(
                    address, head.encode() + body, seconds, lines
                )
            except Unreachable as error:
                absent = isinstance(error.__cause__, ConnectionRefusedError)
                raise NotStarted(absent=absent) from error
            except ConnectionError as error:
                raise Failure(
                    ErrorKind.LOST, "the skill's runner went away before it answered"
                ) from error
            if status != 401:
                break
        if status in (401, 503):
            # A runner that refuses our keys may hold a lost one, and still be running calls.
            raise NotStarted(absent=False)
        if status != 200:
            raise Failure(
                ErrorKind.TOO_LARGE if status == 413 else ErrorKind.LOST,
                f"the runner answered {status}",
            )
        return answer
