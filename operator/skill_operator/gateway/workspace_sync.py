"""Serves the routes by which a runner fetches a call's workspace and saves the call's changes.

They are on the port that only skill pods use. A request holds a ticket for one workspace, and
nothing that it says is trusted: paths are checked, and all content is hashed as it arrives.
`runner/workspace/client.py` is the other side, and describes the messages.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

from pydantic import BaseModel, Field, NonNegativeInt, TypeAdapter, ValidationError
from pydantic_core import to_json
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.budget import Claim
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.transfers import Transfers
from skill_operator.gateway.bodies import BodyReader, ChunkedBody
from skill_operator.gateway.http.responses import error_response, json_response
from skill_operator.runner.workspace.protocol import CONTENT_MISSING, LENGTH
from skill_operator.storage.manifest import Change, StoredFile, check_path
from skill_operator.storage.workspace import SMALL_AT_ONCE, SMALL_BYTES, ContentMissing, Workspace
from skill_operator.storage.workspaces import Workspaces

_LONGEST_HEAD = 32 * 2**20
_HASHES = TypeAdapter(list[str])
_SAVE_IDS: TypeAdapter[tuple[str, ...] | None] = TypeAdapter(tuple[str, ...] | None)

_Handler = Callable[[Request, Ticket, Claim], Awaitable[Response]]


class _Save(BaseModel, defer_build=True):
    id: str = Field(max_length=32)
    changes: dict[str, tuple[str | None, tuple[str, NonNegativeInt, bool] | None]]
    contents: list[tuple[str, NonNegativeInt]]


class WorkspaceSync:
    def __init__(
        self, workspaces: Workspaces, transfers: Transfers, runner_client: RunnerClient
    ) -> None:
        self._workspaces, self._transfers = workspaces, transfers
        self._runner_client = runner_client

    def routes(self) -> list[Route]:
        handlers = {"manifest": self._manifest, "contents": self._contents, "save": self._save}
        handlers["discard"] = self._discard
        return [
            Route(f"/workspace/{name}", _Endpoint(self, handler), methods=["POST"])
            for name, handler in handlers.items()
        ]

    async def serve(self, handler: _Handler, request: Request, send: Send) -> None:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        ticket = Ticket.verified(token, self._runner_client.signing_keys)
        with contextlib.closing(self._transfers.claim(ticket.owner if ticket else "")) as claim:
            try:
                if not ticket:
                    raise Failure(ErrorKind.UNAUTHENTICATED, "the call's ticket is not valid")
                response = await handler(request, ticket, claim)
            except ContentMissing:
                response = Response(status_code=CONTENT_MISSING)
            except ValidationError:
                response = error_response(_malformed())
            except Failure as failure:
                response = error_response(failure)
            await response(request.scope, request.receive, send)

    async def _open(
        self, ticket: Ticket, claim: Claim, moving: int = 0, *, to_change: bool = False
    ) -> Workspace:
        await self._transfers.reserve(claim, moving)
        return await self._workspaces.open_as(
            ticket.owner, ticket.workspace, create=ticket.new, to_change=to_change
        )

    async def _manifest(self, request: Request, ticket: Ticket, claim: Claim) -> Response:
        manifest, limits = (await self._open(ticket, claim)).manifest, self._workspaces.limits
        held = _SAVE_IDS.validate_json(await _head(BodyReader(request)))
        fields: dict[str, object] = {
            "saves": manifest.saves[-1:],
            "max_bytes": limits.max_bytes,
            "max_files": limits.max_files,
        }
        if not held or manifest.saves[-len(held) :] != held:
            fields["entries"] = {path: file[:3] for path, file in manifest.entries.items()}
        return json_response(to_json(fields))

    async def _contents(self, request: Request, ticket: Ticket, claim: Claim) -> Response:
        workspace = await self._open(ticket, claim, self._workspaces.limits.max_bytes)
        files = workspace.with_hashes(_HASHES.validate_json(await _head(BodyReader(request))))
        return await ChunkedBody.started(workspace.read_all(files), sum(f.size for f in files))

    async def _discard(self, request: Request, ticket: Ticket, claim: Claim) -> Response:
        """Deletes a workflow's temporary workspace, for a driver that cannot reach the store."""
        if ticket.new:
            await (await self._workspaces.open_as(ticket.owner, ticket.workspace)).destroy()
        return json_response(b"{}")

    async def _save(self, request: Request, ticket: Ticket, claim: Claim) -> Response:
        length = int(request.headers.get("content-length", self._workspaces.limits.max_bytes))
        workspace, body = (
            await self._open(ticket, claim, length, to_change=True),
            BodyReader(request),
        )
        save = _Save.model_validate_json(await _head(body))
        changes = {}
        for path, (base, file) in save.changes.items():
            check_path(path.removesuffix("/"))
            changes[path] = Change(base, file and StoredFile(*file))
        await workspace.check(changes, save.id)
        named = {change.file[:2] for change in changes.values() if change.file}
        if len(set(save.contents) & named) < len(save.contents):
            raise _malformed()
        async with contextlib.AsyncExitStack() as tidying:
            await tidying.enter_async_context(workspace.changing())
            await _upload_all(workspace, body, save.contents)
            await workspace.commit(changes, save.id)
            # The runner need not wait while the replaced content is deleted.
            return Response(b"{}", background=BackgroundTask(tidying.pop_all().aclose))


class _Endpoint:
    """An ASGI endpoint, so that a request keeps its claim until its response has been sent."""

    def __init__(self, sync: WorkspaceSync, handler: _Handler) -> None:
        self._sync, self._handler = sync, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._sync.serve(self._handler, Request(scope, receive), send)


def _malformed() -> Failure:
    return Failure(ErrorKind.INVALID_INPUT, "the runner's request is malformed")


async def _head(body: BodyReader) -> bytes:
    (length,) = LENGTH.unpack(await body.read(LENGTH.size))
    if length > _LONGEST_HEAD:
        raise _malformed()
    return await body.read(length)


async def _upload_all(
    workspace: Workspace, body: BodyReader, contents: list[tuple[str, int]]
) -> None:
    async def upload(content: bytes | AsyncIterator[bytes], sha256: str, size: int) -> None:
        if (await workspace.upload(content, size)).sha256 != sha256:
            raise Failure(ErrorKind.NOT_SAVED, "a file changed on its way to the store")

    under_way: deque[asyncio.Task[None]] = deque()
    try:
        for sha256, size in contents:
            if size > SMALL_BYTES:
                await upload(body.chunks(size), sha256, size)
                continue
            under_way.append(asyncio.create_task(upload(await body.read(size), sha256, size)))
            if len(under_way) > SMALL_AT_ONCE:
                await under_way.popleft()
        while under_way:
            await under_way.popleft()
    finally:
        await asyncio.gather(*under_way, return_exceptions=True)
