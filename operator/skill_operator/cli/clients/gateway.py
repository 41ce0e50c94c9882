"""The one client with which commands talk to a gateway, on a cluster or under `serve`.

It adds the token, builds the paths and reads event streams. A failed reply and a lost connection
are both raised as a `Failure`, and `failure_message` turns that into text for the user.
"""

import asyncio
import contextlib
import json
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from skill_operator.api import names
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.network import environment_proxy, tls_context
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
_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
"""The least seconds before each new attempt, while the gateway says that it is busy."""
_LONGEST_PAUSE = 60
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
)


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
        self,
        session: aiohttp.ClientSession,
        url: str,
        token: str | GetToken | None,
        label: str = "the gateway",
        *,
        through_api_server: bool = False,
        sign_in_hint: str | None = None,
    ) -> None:
        self._session, self._url = session, str(URL(url)).rstrip("/")
        self._token, self._label = token, label
        self._through_api_server, self._sign_in_hint = through_api_server, sign_in_hint

    async def skill_names(self, namespace: str = "") -> list[str]:
        """Lists the skills that the token may call. Those of one namespace have bare names."""
        names, cursor = [], ""
        while True:
            query = f"?page_size=1000&cursor={quote(cursor, safe='')}"
            page = await self.request_json("GET", skills_path(namespace) + query)
            names += [skill["name"] for skill in page["skills"]]
            if not (cursor := page.get("next_cursor")):
                return names

    async def input_schema(self, skill: ObjectKey) -> dict[str, Any] | None:
        """Returns None for a skill that holds only instructions."""
        description = await self.request_json("GET", skill_path(skill))
        schema: dict[str, Any] | None = description["input_schema"]
        return schema

    async def call(
        self, skill: ObjectKey, input: bytes, *, confirmed: bool, workspace: str | None = None
    ) -> CallResponse:
        """Calls a skill with JSON text. An error reply is returned as it came, and not raised."""
        headers = _call_headers(confirmed, workspace)
        async with self.request("POST", skill_path(skill), input, headers) as response:
            if response.status >= 300 and not _own_failure(await _json_or_none(response)):
                raise await self.failure_in(response)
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
        async with self.request("POST", skill_path(skill), input, headers) as response:
            run = await self.read_json(response)
            # The API server's proxy rewrites `Location`, and an Ingress may.
            return StartedRun(run["id"], f"/v1/runs/{quote(run['id'], safe='')}")

    async def follow_run(self, run: StartedRun, progress: Callable[[str, Any], None]) -> Reply:
        """Passes on a run's progress until it ends, and returns its output or its error."""
        # Running it again would be wrong, so the usual hints for a lost connection do not fit.
        hint = f"On a cluster, the run goes on as the SkillRun of {run.path}."
        headers = {"Accept": _EVENT_STREAM}
        async with self.request("GET", run.path, headers=headers, lost_hint=hint) as response:
            if response.status != 200:
                raise await self.failure_in(response)
            async for event in read_events(response.content):
                if event.name == "progress":
                    step = exact_json.with_number_texts(event.data)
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
        lost_hint: str | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request, and yields the response whatever its status.

        If the connection fails, even while the body is read, this raises `unavailable` where
        nothing can have happened and `lost` otherwise. With `lost_hint`, it is always `lost`.
        """
        if not {".", ".."}.isdisjoint(unquote(str(path).partition("?")[0]).split("/")):
            # Such a path could lead out of the gateway, to the proxy in front of it.
            raise Failure(ErrorKind.NOT_FOUND, "a name cannot be '.' or '..'")
        headers = {**await self._authorization(), **(headers or {})}
        try:
            async with self._session.request(
                method,
                URL(f"{self._url}{path}", encoded=True),
                data=body,
                headers=headers,
                timeout=_TIMEOUT,
                allow_redirects=False,  # A redirect could take the token to another server.
            ) as response:
                yield response
        except aiohttp.ClientError as error:
            message = f"{self._label} did not answer: {error}"
            never_sent = isinstance(error, _NEVER_SENT)
            if not lost_hint and (never_sent or method == "GET"):
                raise Failure(ErrorKind.UNAVAILABLE, message) from error
            raise Failure(ErrorKind.LOST, message, hint=lost_hint) from error

    async def _authorization(self) -> dict[str, str]:
        token = await self._token() if callable(self._token) else self._token
        if not token:
            return {}
        if self._through_api_server:
            return {names.TOKEN_HEADER: token}
        return {"Authorization": f"Bearer {token}"}

    async def read_json(self, response: aiohttp.ClientResponse) -> Any:
        """Returns the JSON of a reply that must be a success."""
        body = await _json_or_none(response)
        if response.status >= 300 or body is None:
            raise await self.failure_in(response)
        return body

    async def failure_in(self, response: aiohttp.ClientResponse) -> Failure:
        """Returns the error that a reply holds, or else says that no gateway wrote the reply."""
        body = await _json_or_none(response)
        failure = _own_failure(body) or self._foreign_failure(response, body)
        failure.retry_after = _retry_after(response.headers.get("Retry-After", ""))
        if failure.kind == ErrorKind.UNAUTHENTICATED and self._sign_in_hint:
            failure.hint = self._sign_in_hint
        return failure

    def _foreign_failure(self, response: aiohttp.ClientResponse, body: object) -> Failure:
        """Describes a reply that was written by something in front of the gateway."""
        status, hint = response.status, "Check its address, and any proxy in front of it."
        message = f"{self._label} sent an unexpected reply (HTTP {status}, {response.content_type})"
        never_sent = response.method == "GET"
        match body:
            case {"kind": "Status", "message": str(cause)}:
                message = f"the API server did not reach {self._label}: {cause}"
                never_sent |= status < 500 or "no endpoints" in cause or "dial tcp" in cause
                if never_sent and status != 429:
                    hint = "Check your kubeconfig." if status in (401, 403) else ""
                    return Failure(ErrorKind.UNAVAILABLE, message, hint=hint)
        if status == 429:
            return Failure(ErrorKind.RATE_LIMITED, message)
        if status in (502, 503, 504) and not never_sent:
            return Failure(ErrorKind.LOST, message)
        if 300 <= status < 400:
            message += f", which redirects to {response.headers.get('Location', '')[:200]}"
        return Failure(ErrorKind.INTERNAL, message, hint=hint)


@contextlib.asynccontextmanager
async def connect(
    url: str,
    token: str | GetToken | None = None,
    label: str = "the gateway",
    *,
    authorities: str = "",
    sign_in_hint: str | None = None,
) -> AsyncIterator[GatewayClient]:
    """Opens a client for the gateway at `url`, which messages call `label`.

    A token that expires is given as a function, which is asked before each request.
    `authorities` holds more CAs to trust, and `sign_in_hint` says what to do about a refused token.
    """
    connector = aiohttp.TCPConnector(ssl=tls_context(authorities) if authorities else True)
    async with aiohttp.ClientSession(
        connector=connector, middlewares=[environment_proxy]
    ) as session:
        yield GatewayClient(session, url, token, label, sign_in_hint=sign_in_hint)


def run_or_fail(work: Coroutine[object, object, T]) -> T:
    """Runs a command's work. A Failure ends the command."""
    try:
        return asyncio.run(work)
    except Failure as failure:
        fail(failure_message(failure))


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats a request that the gateway was too busy to start, no sooner than it asks."""
    for pause in _PAUSES:
        try:
            return await attempt()
        except Failure as failure:
            is_busy = failure.kind in (ErrorKind.RATE_LIMITED, ErrorKind.OVERLOADED)
            if not is_busy or failure.retry_after > _LONGEST_PAUSE:
                raise
            await asyncio.sleep(max(pause, failure.retry_after))
    return await attempt()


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


def skills_path(namespace: str) -> str:
    """Returns the path of a namespace's skills. An empty namespace is the gateway's default."""
    return f"/v1/namespaces/{quote(namespace, safe='')}/skills" if namespace else "/v1/skills"


def skill_path(skill: ObjectKey) -> str:
    return f"{skills_path(skill.namespace)}/{quote(skill.name, safe='')}"


def _own_failure(body: Any) -> Failure | None:
    """Returns the error in a body, if a gateway wrote it."""
    try:
        return Failure.from_json(body)
    except (AttributeError, KeyError, TypeError):
        return None


def _retry_after(header: str) -> int:
    """Reads Retry-After, which is a number of seconds or a date. Anything else is 0."""
    try:
        if header.isdecimal():
            return int(header)
        return max(0, round(parsedate_to_datetime(header).timestamp() - time.time()))
    except (ValueError, OverflowError):
        return 0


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
