"""The one client with which commands talk to a gateway, on a cluster or under `serve`.

It adds the token, builds the paths and reads event streams. A failed reply and a lost connection
are both raised as a `Failure`, and `failure_message` turns that into text for the user.
"""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
from yarl import URL

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.cli.output import fail
from skill_operator.contract import exact_json

T = TypeVar("T")
GetToken = Callable[[], Awaitable[str]]

_EVENT_STREAM = "text/event-stream"
_JSON_BODY = {"Content-Type": "application/json"}
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)
"""Only connecting has a limit. The gateway limits a call, and an event stream may never end."""


@dataclass(frozen=True)
class CallResponse:
    """The gateway's answer to a call, whether the call succeeded or not."""

    status: int
    body: bytes
    revision: str | None
    """The revision that took the call. It and `track` are None if no revision was chosen."""
    track: str | None

    @property
    def ok(self) -> bool:
        return self.status < 400


@dataclass(frozen=True)
class StartedRun:
    id: str
    path: str


@dataclass(frozen=True)
class StreamEvent:
    name: str
    data: bytes


class GatewayClient:
    """Sends requests to one gateway. `connect` makes one."""

    def __init__(
        self, session: aiohttp.ClientSession, token: str | GetToken | None, label: str
    ) -> None:
        self._session = session
        self._token = token
        self._label = label

    async def skill_names(self) -> list[str]:
        """Lists the skills that the token may call."""
        listing = await self.request_json("GET", "/v1/skills")
        return [skill["name"] for skill in listing["skills"]]

    async def input_schema(self, skill: ObjectKey) -> dict[str, Any] | None:
        """Returns None for a skill that holds only instructions."""
        description = await self.request_json("GET", _skill_path(skill))
        schema: dict[str, Any] | None = description["input_schema"]
        return schema

    async def call(
        self, skill: ObjectKey, input: bytes, *, confirmed: bool, workspace: str | None = None
    ) -> CallResponse:
        """Calls a skill with JSON text. An error reply is returned as it came, and not raised."""
        headers = _call_headers(confirmed, workspace)
        async with self.request("POST", _skill_path(skill), input, headers) as response:
            return CallResponse(
                response.status,
                await response.read(),
                revision=response.headers.get("X-Skill-Revision"),
                track=response.headers.get("X-Skill-Track"),
            )

    async def start_run(
        self, skill: ObjectKey, input: bytes, *, confirmed: bool, workspace: str | None = None
    ) -> StartedRun:
        headers = _call_headers(confirmed, workspace) | {"Prefer": "respond-async"}
        async with self.request("POST", _skill_path(skill), input, headers) as response:
            run = await self.read_json(response)
            return StartedRun(run["id"], response.headers["Location"])

    async def follow_run(self, run: StartedRun, progress: Callable[[str, Any], None]) -> Reply:
        """Passes on a run's progress until it ends, and returns its output or its error."""
        # Running it again would be wrong, so the usual hints for a lost connection do not fit.
        hint = "The run goes on: `kubectl get skillruns`."
        headers = {"Accept": _EVENT_STREAM}
        async with self.request("GET", run.path, headers=headers, lost_hint=hint) as response:
            if not response.ok:
                raise await self.failure_in(response)
            async for event in read_events(response.content):
                if event.name == "progress":
                    step = json.loads(event.data)
                    progress(step["event"], step["data"])
                elif event.name == "error":
                    raise Failure.from_json(json.loads(event.data))
                elif event.name == "result":
                    return _reply_of_run(exact_json.loads(event.data))
            raise aiohttp.ServerDisconnectedError

    async def mcp_messages(
        self, request: bytes, headers: Mapping[str, str]
    ) -> AsyncGenerator[dict[str, Any]]:
        """Sends one JSON-RPC request to `/mcp`, and yields its notifications and its response."""
        headers = {**headers, **_JSON_BODY, "Accept": f"application/json, {_EVENT_STREAM}"}
        async with self.request("POST", "/mcp", request, headers) as response:
            if response.content_type != _EVENT_STREAM:
                message = await _json_or_none(response)
                # A JSON-RPC error may come with any status. A wrong token gets a plain error.
                if not isinstance(message, dict) or "jsonrpc" not in message:
                    raise await self.failure_in(response)
                yield message
                return
            async for event in read_events(response.content):
                message = json.loads(event.data)
                yield message
                if "result" in message or "error" in message:
                    return
            raise aiohttp.ServerDisconnectedError

    async def request_json(self, method: str, path: str | URL, body: object = None) -> Any:
        """Sends a request that must succeed, and returns the JSON of its reply."""
        if body is None:
            request = self.request(method, path)
        else:
            request = self.request(method, path, exact_json.dumps(body), _JSON_BODY)
        async with request as response:
            return await self.read_json(response)

    @contextlib.asynccontextmanager
    async def request(
        self,
        method: str,
        path: str | URL,
        body: bytes | AsyncIterator[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        follow_redirects: bool = True,
        lost_hint: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request, and yields the response whatever its status.

        If the connection fails, even while the body is read, this raises `unavailable` where
        nothing can have happened and `lost` otherwise. With `lost_hint`, it is always `lost`.
        """
        headers = {**await self._authorization(), **(headers or {})}
        try:
            async with self._session.request(
                method, path, data=body, headers=headers, allow_redirects=follow_redirects
            ) as response:
                yield response
        except aiohttp.ClientError as error:
            message = f"{self._label} did not answer: {error}"
            never_sent = isinstance(error, aiohttp.ClientConnectorError)
            if not lost_hint and (never_sent or method == "GET"):
                raise Failure(ErrorKind.UNAVAILABLE, message) from error
            raise Failure(ErrorKind.LOST, message, hint=lost_hint) from error

    async def _authorization(self) -> dict[str, str]:
        token = await self._token() if callable(self._token) else self._token
        return {"Authorization": f"Bearer {token}"} if token else {}

    async def read_json(self, response: aiohttp.ClientResponse) -> Any:
        """Returns the JSON of a reply that must be a success."""
        body = await _json_or_none(response)
        if not response.ok or body is None:
            raise await self.failure_in(response)
        return body

    async def failure_in(self, response: aiohttp.ClientResponse) -> Failure:
        """Returns the error that a reply holds, or else says that no gateway wrote the reply."""
        try:
            return Failure.from_json(await _json_or_none(response))
        except (KeyError, TypeError):
            return Failure(
                ErrorKind.INTERNAL,
                f"{self._label} sent an unexpected reply "
                f"(HTTP {response.status}, {response.content_type})",
                hint="Check its address, and any proxy in front of it.",
            )


@contextlib.asynccontextmanager
async def connect(
    url: str, token: str | GetToken | None = None, label: str = "the gateway"
) -> AsyncIterator[GatewayClient]:
    """Opens a client for the gateway at `url`, which messages call `label`.

    A token that expires is given as a function, which is asked before each request.
    """
    async with aiohttp.ClientSession(url, timeout=_TIMEOUT) as session:
        yield GatewayClient(session, token, label)


def with_server_client(work: Callable[[GatewayClient], Awaitable[T]], server: str) -> T:
    """Runs `work` with a client of the server that --server names. An error ends the command."""

    async def main() -> T:
        url = server if "://" in server else f"http://{server}"
        token = os.environ.get("SKILLCTL_TOKEN")
        async with connect(url, token, label=f"the server at {server}") as gateway:
            return await work(gateway)

    try:
        return asyncio.run(main())
    except Failure as failure:
        fail(failure_message(failure))
    except ValueError as error:  # The address is no URL, or a reply does not validate.
        fail(f"cannot use the server at {server}: {error}")


def failure_message(failure: Failure) -> str:
    return f"{failure.message}. {failure.hint}"


async def read_events(stream: aiohttp.StreamReader) -> AsyncIterator[StreamEvent]:
    """Parses server-sent events. It skips comments, and an event that the stream's end cut off."""
    name, data = "message", list[bytes]()
    # One line may hold a whole result, which is far over aiohttp's default limit.
    while line := await stream.readuntil(b"\n", max_size=sys.maxsize):
        if line in (b"\n", b"\r\n"):
            if data:
                yield StreamEvent(name, b"\n".join(data))
            name, data = "message", []
            continue
        field, _, value = line.rstrip(b"\r\n").partition(b":")
        if field == b"event":
            name = value.strip().decode()
        elif field == b"data":
            data.append(value.removeprefix(b" "))


def _skill_path(skill: ObjectKey) -> str:
    return f"/v1/namespaces/{quote(skill.namespace, safe='')}/skills/{quote(skill.name, safe='')}"


def _call_headers(confirmed: bool, workspace: str | None) -> dict[str, str]:
    headers = _JSON_BODY | {"X-Skill-Confirm": str(confirmed)}
    return headers | {"X-Skill-Workspace": workspace} if workspace else headers


def _reply_of_run(run: dict[str, Any]) -> Reply:
    failure = Failure.from_json(run["error"]) if run["error"] else None
    return Reply(0, exact_json.dumps(run["output"]), failure, workspace=run.get("workspace"))


async def _json_or_none(response: aiohttp.ClientResponse) -> Any:
    try:
        return json.loads(await response.read())
    except ValueError:
        return None
