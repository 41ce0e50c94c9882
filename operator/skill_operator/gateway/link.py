"""Speaks to runners. It tells a call that never started from one whose result is lost."""

import hashlib
import hmac
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp

from skill_operator.api.revision import Revision
from skill_operator.contract.schema import Checker, Mismatch
from skill_operator.gateway.errors import Failure

Progress = Callable[[str, Any], object]
"""Takes an event's name and data."""

_LONGEST_LINE = 64 * 2**20


def sign(key: bytes, subject: str) -> str:
    return hmac.new(key, subject.encode(), hashlib.sha256).hexdigest()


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
        self.key = key
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def call(
        self,
        revision: Revision,
        address: str,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Returns the runner's last line. Cancelling this kills the call."""
        headers = {**(headers or {}), **({"X-Skill-Progress": "1"} if progress else {})}
        # Other gateways' calls may be ahead of this one in the runner's queue.
        timeout = 4 * revision.longest_call + 10
        return await self._exchange(revision, address, "call", timeout, body, headers, progress)

    async def ask(self, runner: Runner, what: str) -> dict[str, Any]:
        """`what` is check, seal, unseal or ack."""
        return await self._exchange(
            runner.revision, runner.address, what, 150 if what == "check" else 5, None, {}, None
        )

    async def _exchange(
        self,
        revision: Revision,
        address: str,
        path: str,
        timeout: float,
        body: bytes | None,
        headers: Mapping[str, str],
        progress: Progress | None,
    ) -> dict[str, Any]:
        try:
            async with self._session.request(
                "GET" if path == "check" else "POST",
                f"http://{address}/{path}",
                data=body,
                headers={**headers, "Authorization": f"Bearer {sign(self.key, revision.uid)}"},
                timeout=aiohttp.ClientTimeout(total=timeout, sock_connect=2),
                allow_redirects=False,
            ) as response:
                if response.status in (401, 503):
                    await response.read()
                    raise NotStarted(absent=response.status == 401)
                response.raise_for_status()
                while True:
                    text = await response.content.readuntil(max_size=_LONGEST_LINE)
                    line: dict[str, Any] = json.loads(text)
                    if not progress or "event" not in line:
                        await response.content.read()
                        return line
                    progress(line["event"], line["data"])
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise NotStarted(absent=isinstance(error.__cause__, ConnectionRefusedError)) from error
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Failure("lost", "the skill's runner went away before it answered") from error
