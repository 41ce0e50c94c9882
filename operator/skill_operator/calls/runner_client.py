"""Sends calls and commands to runners. The gateway, both drivers and the CLI all use this client.

It tells a request that never started (`NotStarted`) from one whose result is `lost`, because only
the first is safe to send again.
"""

import asyncio
import base64
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.api.run import MAX_PRINTED
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.base.signing import sign
from skill_operator.calls import runner_replies
from skill_operator.calls.budget import Claim
from skill_operator.calls.connection_pool import (
    LONGEST_LINE,
    ConnectionPool,
    LineReader,
    Unreachable,
)
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_replies import ENVELOPE_BYTES, RunnerCheck, RunnerProblem
from skill_operator.calls.tickets.parent import Parent
from skill_operator.calls.tickets.workspace import TRANSFER_SECONDS, Ticket
from skill_operator.calls.tracing.connections import is_traced, trace_connections
from skill_operator.calls.validation import ValidInput, validate
from skill_operator.calls.workers.links import CALL_ID, WorkerLinks, variables_of
from skill_operator.contract.definition import Mocks
from skill_operator.runner.host_header import host_header
from skill_operator.runner.inside import frames
from skill_operator.runs.output import compact_to_fit
from skill_operator.runs.status import result_too_large

_COMMAND_SECONDS = 5
_PREPARE_SECONDS = 150
"""The time limit of a command that waits until the runner has imported the skill's libraries."""
_WENT_AWAY = "the skill's runner went away before it answered"

Progress = Callable[[str, Any], object]
"""Receives the name and the data of each progress event."""


class NotStarted(Exception):
    """The runner did nothing, so the request is safe to send elsewhere."""

    def __init__(self, *, absent: bool, silent: bool = False, status: int | None = None) -> None:
        self.absent = absent
        """True if nothing listens at the runner's address."""
        self.silent = silent
        """True if no packet came from that address."""
        self.status = status
        """That of the runner's refusal, if it answered."""


@dataclass(frozen=True)
class Runner:
    """The runner in one pod, or in one local process."""

    id: str
    """Identifies the process, so it changes when the runner restarts."""
    revision: Revision
    address: str
    ready: bool
    """True once its process runs. It may not listen yet: a readiness probe would say so later."""
    has_run_to_start: bool = False
    """Set for a Job's runner and, under `serve`, for a run's runner that is not stable's."""


class RunnerClient:
    def __init__(self, *signing_keys: bytes) -> None:
        self.signing_keys = list(signing_keys)
        """The platform's keys, newest first. A runner knows the one that it was started with."""
        self.gateway_address = ""
        """The address and port at which runners reach workspaces, skills and models."""
        self.find_gateway: Callable[[], Awaitable[str]] | None = None
        """Gives that address when it is needed, in a process that is no gateway itself."""
        self.on_connection: Callable[[dict[str, object]], object] | None = None
        """Gets each destination of a call for the audit, since a pod's log goes with the pod."""
        self._connections = ConnectionPool()
        self._links = WorkerLinks(self._hand_over)

    @property
    def signing_key(self) -> bytes:
        return self.signing_keys[0]

    async def aclose(self) -> None:
        await self._links.aclose()
        self._connections.close()

    async def call(
        self,
        target: Target,
        address: str,
        input: object,
        headers: Mapping[str, str] | None = None,
        progress: Progress | None = None,
        *,
        for_run: bool = False,
        claim: Claim | None = None,
        ticket: Ticket | None = None,
        mocks: Mocks | None = None,
        parent: Parent | None = None,
        precheck_only: bool = False,
        log_stderr: bool = False,
        reach_within: float | None = None,
    ) -> Reply:
        """Validates the input, calls the runner and reads its reply. Cancelling kills the call.

        The input is a value, its `Text`, or a `ValidInput`, which is not checked again. A bad
        input or output is reported in the reply. NotStarted and Failure are raised only if the
        runner did not take the call or did not answer it.

        An output is dropped as it arrives if it is too large, or if `claim` finds no room for it.
        With `for_run`, it must fit a run's smaller limit. An event's data is passed on as
        `Text`. With a `ticket`, the call runs in that workspace. With
        `mocks`, it reaches only those, and with `parent` the skills and models that it declares.
        With `reach_within`, it is not started on a pod that stays silent for those seconds.
        """
        if not isinstance(input, ValidInput):
            try:
                input = validate(target, input)
            except Failure as refusal:
                return Reply(0, failure=refusal)

        revision, headers, body = target.revision, dict(headers or {}), input.json
        if revision.settings.has_network and (self.on_connection or is_traced(headers)):
            headers["X-Skill-Connections"] = "1"
        if mocks is not None:
            canned = json.dumps([mock.to_json() for mock in mocks]).encode()
            headers["X-Skill-Mocks"], body = str(len(canned)), canned + body
        if progress:
            headers["X-Skill-Progress"] = "1"
        # Other gateways' calls may be ahead of this one in the runner's queue.
        seconds = 4 * target.traits.longest_call + 30
        route = "POST /call"
        if ticket or parent:
            headers["X-Skill-Gateway"] = await self._gateway()
        if ticket:
            seconds += TRANSFER_SECONDS
            headers["X-Skill-Ticket"] = ticket.signed(self.signing_key, int(time.time() + seconds))
            if ticket.new and not ticket.shared:
                headers["X-Skill-New-Workspace"] = ticket.workspace
            else:
                # A runner that knows no workspaces must refuse the call, not run it without one.
                headers["X-Skill-Workspace"], route = ticket.workspace, "POST /call-in-workspace"
        if parent:
            headers["X-Skill-Parent"] = parent.signed(self.signing_key, int(time.time() + seconds))
        if precheck_only:
            headers["X-Skill-Precheck-Only"] = "1"
        if log_stderr:
            headers["X-Skill-Log-Stderr"] = "1"

        may_link = revision.settings.isolation == "worker" and not for_run
        variables = variables_of(headers, body) if may_link else None
        is_plain = target.checker.is_plain_output
        ran_for = None  # the call's seconds, if the runner only reads what it has printed
        if variables is not None and (link := self._links.get(revision, address)):
            linked = link.send(headers.get(CALL_ID), variables, body)
            try:
                printed = await linked.printed
            except asyncio.CancelledError:
                link.finish()
                self._links.in_background(self._cancel(revision, address, link.place_of(linked)))
                raise
            route = frames.RESUME
            if printed is None:
                headers["X-Skill-Place"] = link.place_of(linked)
                if linked.is_withdrawn:
                    headers["X-Skill-Ended-By"] = "withdrawal"
            elif (output := runner_replies.output_in(printed)) and is_plain(output):
                return Reply(linked.seconds, output)
            else:  # Only the runner can quote it in an error, since it knows the Secrets.
                body, ran_for = printed, linked.seconds
        elif not for_run and "X-Skill-Measure" not in headers:
            headers["X-Skill-Unread"] = "1"

        limit = MAX_PRINTED if for_run else LONGEST_LINE
        reader = _ReplyReader(self, revision, headers, claim or Claim(), progress)
        lines = LineReader(reader.take, limit + ENVELOPE_BYTES, reader.claim)
        if route == frames.RESUME:
            await self._resume(revision, address, headers, body, seconds, lines)
        else:
            await self._request(
                revision, address, route, headers, body, seconds, lines, reach_within
            )
        if variables is not None:
            self._links.count_answer(revision, address, seconds)

        if reply := runner_replies.read_unread(reader.last_line):
            reader.last_line = b""
            if is_plain(reply.text):
                return reply
            ran_for = reply.seconds
            await self._resume(revision, address, {}, reply.text, seconds, lines)

        if not (last_line := reader.last_line):
            return Reply(0, failure=_dropped_result(lines, limit))
        line = compact_to_fit(last_line, slack=ENVELOPE_BYTES) if for_run else last_line
        if line is None:
            return Reply(0, failure=result_too_large())
        reply = runner_replies.read_reply(line, target, is_precheck=precheck_only)
        reply.seconds = ran_for or reply.seconds
        return reply

    async def _hand_over(
        self, revision: Revision, address: str
    ) -> tuple[str, asyncio.Transport] | None:
        """Asks for a link, on a connection that has carried no call and so no ticket."""
        with contextlib.closing(ConnectionPool()) as own, contextlib.suppress(NotStarted, Failure):
            answer = await self._request(
                revision, address, frames.HAND_OVER, {}, b"", _COMMAND_SECONDS, connections=own
            )
            if transport := own.give_up(address):
                return json.loads(answer)["link"], transport
        return None

    async def _resume(
        self,
        revision: Revision,
        address: str,
        headers: Mapping[str, str],
        body: bytes,
        seconds: float,
        lines: LineReader | None = None,
    ) -> None:
        """Has the runner finish a link's call. Only its own word shows that one never started."""
        try:
            await self._request(revision, address, frames.RESUME, headers, body, seconds, lines)
        except NotStarted as error:
            if error.status == 409:
                raise
            raise Failure(ErrorKind.LOST, _WENT_AWAY) from error

    async def _cancel(self, revision: Revision, address: str, place: str) -> None:
        headers = {"X-Skill-Place": place, "X-Skill-Ended-By": "cancel"}
        with contextlib.suppress(NotStarted, Failure):
            await self._resume(revision, address, headers, b"", _COMMAND_SECONDS)

    async def _gateway(self) -> str:
        return await self.find_gateway() if self.find_gateway else self.gateway_address

    async def ask_gateway(
        self, path: str, ticket: Parent | Ticket, body: bytes, seconds: float
    ) -> Reply:
        """Posts to the runners' port, as a runner would, for a workflow that has no runner."""
        token = ticket.signed(self.signing_key, int(time.time() + seconds) + 1)
        try:
            address = await self._gateway()
            request = _head(f"POST {path}", address, token, {}, len(body)), body
            status, text = await self._connections.exchange(address, request, seconds)
            if status == 200:
                return Reply(0, text, crashed=runner_replies.reads_as_crash(text))
            return Reply(0, failure=Failure.from_json(json.loads(text)))
        except (Unreachable, NotStarted):
            return Reply(0, failure=Failure(ErrorKind.UNAVAILABLE, "no gateway can be reached"))
        except (OSError, ValueError):
            return Reply(0, failure=Failure(ErrorKind.LOST, "the gateway did not answer"))

    async def answers(self, address: str, seconds: float) -> bool:
        """Says whether packets come from a runner's address."""
        return await self._connections.answers(address, seconds)

    async def withdraw(self, revision: Revision, address: str, headers: Mapping[str, str]) -> None:
        """Makes the runner refuse the call with this `X-Skill-Call`, unless it has started."""
        if self._links.withdraw(headers[CALL_ID]):
            return
        with contextlib.suppress(NotStarted, Failure):  # An older runner has no such route.
            await self._request(revision, address, "POST /withdraw", headers, b"", _COMMAND_SECONDS)

    async def check(self, runner: Runner) -> RunnerCheck:
        """Waits until the runner has prepared its revision, and returns what it found."""
        answer = await self._command(runner, "GET /check", seconds=_PREPARE_SECONDS)
        return runner_replies.read_check(answer)

    async def parse(
        self, runner: Runner, file: str, content: bytes | None = None
    ) -> list[RunnerProblem]:
        """Returns the syntax errors of one of the skill's files, or of `content` in its place."""
        question = {"file": file}
        if content is not None:
            question["base64"] = base64.b64encode(content).decode()
        body = json.dumps(question).encode()
        answer = await self._command(runner, "POST /parse", body, _PREPARE_SECONDS)
        return runner_replies.read_problems(answer)

    async def seal(self, runner: Runner) -> bool:
        """Stops the runner from starting calls. Returns True if none is running either."""
        answer = await self._command(runner, "POST /seal")
        return bool(answer["idle"])

    async def unseal(self, runner: Runner) -> None:
        """Lets a sealed runner start calls."""
        await self._command(runner, "POST /unseal")

    async def load(self, runner: Runner, assignment: bytes) -> None:
        """Gives a runner of a warm pool its revision."""
        await self._command(runner, "POST /load", assignment)

    async def acknowledge(self, runner: Runner) -> None:
        """Tells a Job's runner that its result is stored, so that it may exit."""
        await self._command(runner, "POST /ack")

    async def _command(
        self, runner: Runner, route: str, body: bytes = b"", seconds: float = _COMMAND_SECONDS
    ) -> dict[str, Any]:
        text = await self._request(runner.revision, runner.address, route, {}, body, seconds)
        answer: dict[str, Any] = json.loads(text)
        return answer

    async def _request(
        self,
        revision: Revision,
        address: str,
        route: str,
        headers: Mapping[str, str],
        body: bytes,
        seconds: float,
        lines: LineReader | None = None,
        reach_within: float | None = None,
        connections: ConnectionPool | None = None,
    ) -> bytes:
        """Sends a request with each signing key in turn, until the runner accepts one."""
        for signing_key in self.signing_keys:
            head = _head(route, address, sign(signing_key, revision.uid), headers, len(body))
            try:
                status, answer = await (connections or self._connections).exchange(
                    address, (head, body), seconds, lines, reach_within=reach_within
                )
            except Unreachable as error:
                raise NotStarted(absent=error.refused, silent=not error.refused) from error
            except ConnectionError as error:
                raise Failure(ErrorKind.LOST, _WENT_AWAY) from error
            if status != 401:
                break
        if status in (401, 404, 409, 503):
            # A runner that refuses our keys may hold a lost one, and still be running calls.
            raise NotStarted(absent=False, status=status)
        if status == 410:
            raise Failure(ErrorKind.LOST, "the skill's worker took the call, but did not answer")
        if status != 200:
            kind = ErrorKind.TOO_LARGE if status == 413 else ErrorKind.LOST
            raise Failure(kind, f"the runner answered {status}")
        return answer


@dataclass(slots=True)
class _ReplyReader:
    """Passes on the progress and the connections among a call's lines, and keeps the last line."""

    client: RunnerClient
    revision: Revision
    headers: Mapping[str, str]
    claim: Claim
    progress: Progress | None
    last_line: bytes = b""

    def take(self, line: bytes) -> None:
        if runner_replies.is_last_line(line):
            self.last_line = line
            return
        self.claim.resize(0)
        if connections := runner_replies.read_connections(line):
            self._audit(connections)
            trace_connections(self.headers, line)
        elif self.progress:
            self.progress(*runner_replies.read_event(line))

    def _audit(self, connections: list[dict[str, object]]) -> None:
        revision, request_id = self.revision, self.headers.get("X-Request-Id")
        skill = f"{revision.namespace}/{revision.skill}"
        labels = {"skill": skill, "revision": revision.name, "request_id": request_id}
        for fields in connections:
            if self.client.on_connection:
                self.client.on_connection(labels | fields)


def _head(route: str, address: str, token: str, headers: Mapping[str, str], length: int) -> bytes:
    """Writes a request's head. The headers are not escaped, so they must be printable ASCII."""
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return (
        f"{route} HTTP/1.1\r\nHost: {host_header(address)}\r\nAuthorization: Bearer {token}\r\n"
        f"{fields}Content-Length: {length}\r\n\r\n"
    ).encode()


def _dropped_result(lines: LineReader, limit: int) -> Failure:
    message = f"the result is over the limit of {limit / 2**20:g} MiB"
    if lines.found_no_room:
        message = "the call ran, but unread replies left no room in the gateway for its result"
    return Failure(ErrorKind.OUTPUT_TOO_LARGE, message)
