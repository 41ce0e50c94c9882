"""Runs one call by the rules of the process protocol, from its body to its reply's last line."""

import codecs
import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import json_text
from ..config import RunnerShape
from ..errors import RUN_OUTPUT_LIMIT, CallError, CallErrorKind, Problem
from ..inside import CALL_HEADERS
from ..json_text import Text
from ..launch.launcher import Cancellation, Invocation, Launcher
from ..launch.spawn import empty_folder
from ..log import log
from ..revision import PreparedRevision
from . import crash, failure, stdout
from .script_call import ScriptCall
from .stored_workspace import StoredWorkspace

if TYPE_CHECKING:
    from ..network.traffic import CallTraffic

BACKOFF_SECONDS = (0.2, 0.8)  # before each retry of a transient error
MESSAGE_LENGTH = 2000
LOG_LENGTH = 16000
LOGGED_STDERR = 4000  # at 12 bytes for an escaped character, a line of the log stays under 64 KiB

SendProgress = Callable[[bytes], None]

_WORKERS_RULE = (
    "A worker's result must be printed to sys.stdout by the entrypoint's own thread: "
    "sys.__stdout__, descriptor 1, other threads and child processes write to its logs. "
)


class Execution:
    def __init__(
        self,
        revision: PreparedRevision,
        headers: dict[str, str],
        cancellation: Cancellation,
        send_progress: SendProgress | None,
    ) -> None:
        self._revision, self._send_progress = revision, send_progress
        self._headers = headers
        self._wants_logs = headers.get("x-skill-logs") == "1"
        self._logs_stderr = headers.get("x-skill-log-stderr") == "1"
        self._crash: dict[str, object] = {}
        variables = {
            variable: headers[header].replace("\0", "")
            for header, variable in CALL_HEADERS.items()
            if header in headers
        }
        self._invocation = Invocation(cancellation, variables)
        self._request_id = variables.get(CALL_HEADERS["x-request-id"])
        self._mocks_length = int(headers.get("x-skill-mocks", 0))
        self._wants_connections = headers.get("x-skill-connections") == "1"
        self._stored = None
        if "x-skill-ticket" in headers:
            self._stored = StoredWorkspace(revision, headers, cancellation)
        if measure := headers.get("x-skill-measure"):
            from ..launch.meter import CallMeter  # only `skillctl bench` asks

            self._invocation.meter = CallMeter(watches_memory=measure == "memory")
        self._begun: Launcher | None = None
        self._began = time.monotonic()

    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 6)

    def run(self, body: bytes, begun: Launcher | None = None, began: float | None = None) -> Text:
        """Returns the end of the reply: any connections, and then the output or the error.

        `begun` finishes the first try of a call that a worker took by itself, at the time `began`.
        """
        self._begun, self._began = begun, began or self._began
        invocation, network = self._invocation, self._revision.network
        request_id = self._request_id
        if not begun:
            log("started", request_id=request_id)
        mocks = None
        if self._mocks_length:  # they come before the input
            mocks, body = json.loads(body[: self._mocks_length]), body[self._mocks_length :]
        if network:
            of_hosts = mocks and [mock for mock in mocks if "host" in mock]
            invocation.traffic = network.traffic(request_id, of_hosts)
            if network.rules.skills or network.rules.models:
                invocation.while_running = partial(self._serving_api, invocation.traffic, mocks)
        elif mocks is not None and self._revision.config.network:
            message = "Mocks need Landlock and seccomp notifications, which this machine lacks."
            return self._error_line(CallError(CallErrorKind.CRASHED, message))
        line = self._result_line(body)
        if self._wants_connections and invocation.traffic and (made := invocation.traffic.report()):
            return json_text.dumps(made) + b"\n" + line
        return line

    @contextmanager
    def _serving_api(self, traffic: "CallTraffic", mocks: list[Any] | None) -> Iterator[None]:
        from .api.relay import ApiRelay  # most skills call no other

        relay = ApiRelay(self._headers, mocks, self._stored, traffic.note)
        traffic.api = relay.take
        try:
            yield
        finally:
            traffic.api = None
            relay.close()

    def _result_line(self, body: bytes) -> Text:
        try:
            with self._revision.checkouts.room_for_a_call(
                self._stored.given if self._stored else None
            ):
                return self._run_or_raise(body)
        except CallError as raised:
            error = raised
            if error.kind == CallErrorKind.CRASHED and not self._crash:
                self._crash = {"reason": "process_limit"}  # only the monitor ends a call so
        except Problem as problem:
            self._crash = {"reason": "cannot_start"}
            error = CallError(CallErrorKind.CRASHED, str(problem))
        except OSError as cause:
            log("call_failed", errno=cause.errno)
            self._crash = {"reason": "runner_failed"}
            error = CallError(CallErrorKind.CRASHED, f"The runner could not run the skill: {cause}")
        return self._error_line(error)

    def _error_line(self, error: CallError) -> Text:
        # After an exception, a thread may have kept the process alive until it passed a limit.
        if not self._crash and (report := crash.take_report(self._invocation.stderr)):
            self._crash = crash.exception(report, self._revision)
        message = self._redact(error.message)[: 2 * MESSAGE_LENGTH]
        if self._invocation.traffic and (notes := self._invocation.traffic.notes()):
            message = "\n".join([message, *map(self._redact, notes)])
            if error.kind == CallErrorKind.CRASHED:
                error.hint = error.hint or "A connection may be the cause: see the message's end."
        code = self._redact(error.code) if error.code else error.code
        fields = {"kind": error.kind, "code": code, "message": message}
        if error.hint:
            fields["hint"] = error.hint
        return self._last_line(b"error", [json_text.dumps(fields)])

    def _run_or_raise(self, body: bytes) -> Text:
        revision = self._revision
        if revision.problems:
            raise revision.problems[0]
        self._invocation.secrets = revision.environment.secrets()
        found = self._run_precheck(revision.precheck, body) if revision.precheck else [b"null"]
        if "x-skill-precheck-only" in self._headers:
            return self._last_line(b"output", found)
        if self._send_progress:
            self._invocation.on_stdout_lines = self._progress_filter(self._send_progress)
        if revision.config.shape == RunnerShape.TYPED and not revision.config.flags:
            return self._run_entrypoint(body)
        return self._run_script(body)

    def _run_precheck(self, precheck: Launcher, body: bytes) -> Iterable[bytes]:
        """Returns what the pre-check found, or raises its refusal. Nothing of it is saved."""
        invocation, stored = self._invocation, self._stored
        with stored.folder() if stored and stored.given else nullcontext() as invocation.workspace:
            status = precheck.run(invocation, body)
        invocation.workspace = None
        if status != 0:
            error = self._failure(status if status != failure.TRANSIENT else failure.SKILL_ERROR)
            if error.kind != CallErrorKind.SKILL_ERROR:
                error.message = f"Its pre-check failed, so nothing else ran. {error.message}"
            raise error
        if span := stdout.result(invocation.stdout):
            return stdout.output(invocation.stdout, span)
        text = self._redact(invocation.stdout.decode(errors="replace")).strip()
        return [json_text.dumps(text or None)]

    def _progress_filter(self, send: SendProgress) -> Callable[[bytes], None]:
        """Returns a function that sends the progress events among lines of stdout, masked."""
        environment = self._revision.environment
        has_secrets = bool(environment.mask())

        def send_events(lines: bytes) -> None:
            if events := stdout.events(lines):
                send(environment.mask().json(events) if has_secrets else events)

        return send_events

    def _run_entrypoint(self, body: bytes) -> Text:
        for pause in BACKOFF_SECONDS:
            if line := self._try_entrypoint(body):
                return line
            self._invocation.cancellation.sleep(pause)
        if line := self._try_entrypoint(body):
            return line
        raise self._failure(failure.TRANSIENT)

    def _try_entrypoint(self, body: bytes) -> Text | None:
        """Returns None after a transient error. Only a success saves its changes."""
        invocation, stored = self._invocation, self._stored
        with stored.folder() if stored else nullcontext() as invocation.workspace:
            launcher, self._begun = self._begun or self._revision.launcher, None
            with invocation.while_running():
                status = launcher.run(invocation, body)
            printed = invocation.stdout
            if printed.startswith(codecs.BOM_UTF8):
                del printed[: len(codecs.BOM_UTF8)]
            if status == failure.TRANSIENT:
                return None
            if status != 0:
                raise self._failure(status)
            folder = invocation.workspace
            saves = stored and folder and (stored.given or any(folder.iterdir()))
            if not saves and (likely := self._unread_result(printed)):
                return self._last_line(b"unread", [likely])
            if not (span := stdout.result(printed)):
                tail = self._tail(printed)
                reason = f"Its stdout ends with:\n{tail}" if tail else "Its stdout is empty."
                rule = _WORKERS_RULE if self._revision.config.worker else ""
                message = f"The skill printed no valid JSON result. {rule}{reason}"
                raise CallError(CallErrorKind.INVALID_OUTPUT, message)
            output = stdout.output(printed, span)
            if stored and folder and saves:
                stored.save(folder)
        return self._last_line(b"output", output)

    def _unread_result(self, printed: bytearray) -> memoryview | None:
        """Returns a large result that the gateway has offered to read, if nothing else needs it.

        The gateway sends back one that it cannot accept, and that is then read here.
        """
        is_plain = not (self._revision.precheck or self._logs_stderr or self._wants_logs)
        if is_plain and "x-skill-unread" in self._headers and len(printed) > json_text.PIECE:
            return stdout.likely_result(printed)
        return None

    def _run_script(self, body: bytes) -> Text:
        call, stored = (
            ScriptCall(self._revision, self._invocation, body, self._failure),
            self._stored,
        )
        with stored.folder() if stored else self._empty_folder(call) as folder:
            reply = call.run(folder, stored, may_spill="x-skill-spill" in self._headers)
            self._crash = call.crash
            return self._last_line(b"output", reply)

    def _empty_folder(self, call: ScriptCall) -> AbstractContextManager[Path]:
        context = self._revision.context
        if call.request.command is not None:
            return context.workspaces.fresh()
        command = context.programs.script_command(call.request.script)
        return empty_folder(context, self._invocation, command, is_home=False)

    def _failure(self, status: int) -> CallError:
        invocation = self._invocation
        report = crash.take_report(invocation.stderr)
        stderr = self._tail(invocation.stderr)
        error = failure.from_status(status, invocation.stdout, stderr, self._revision.config)
        if error.kind in (CallErrorKind.CRASHED, CallErrorKind.OUT_OF_MEMORY):
            # A process that a signal ended may have printed an exception that it dealt with.
            printed = report or (b"" if status < 0 else invocation.stderr)
            found = crash.exception(printed, self._revision) | crash.ending(status)
            self._crash = found or {"reason": "exception"}
        return error

    def _last_line(self, key: bytes, value: Iterable[bytes | memoryview]) -> Text:
        """Writes the line in a fixed form, since the gateway cuts the output out by position."""
        line = bytearray(b'{"%b":' % key)
        for piece in value:
            line += piece
        line += b',"seconds":%.6f' % self.seconds()
        if meter := self._invocation.meter:
            line += b',"usage":' + json_text.dumps(meter.usage(self.seconds()))
        if self._stored and self._stored.artifacts:
            line += b',"workspace":' + json_text.dumps(self._stored.id)
            line += b',"saved":' + json_text.dumps(self._stored.artifacts)
        if self._wants_logs:
            stderr = self._invocation.stderr.decode(errors="replace")
            logs = self._redact(f"{stdout.logs(self._invocation.stdout)}\n{stderr}")
            line += b',"logs":' + json_text.dumps(logs.strip()[-LOG_LENGTH:])
        notes = self._log_ending(has_failed=key == b"error")
        if (
            not len(line) <= RUN_OUTPUT_LIMIT + 64 < len(line) + len(notes)
        ):  # a run's result is kept
            line += notes
        line += b"}\n"
        return line

    def _log_ending(self, has_failed: bool) -> bytes:
        """Logs a crash and, if asked, stderr. Returns those of a failed call for its audit line."""
        notes = b""
        if self._crash:
            log("crashed", request_id=self._request_id, **self._crash)
            notes += b',"crash":' + json_text.dumps(self._crash)
        if self._logs_stderr and (stderr := self._tail(self._invocation.stderr, LOGGED_STDERR)):
            log("stderr", request_id=self._request_id, stderr=stderr)
            if has_failed or self._crash:
                notes += b',"stderr":' + json_text.dumps(stderr)
        return notes

    def _tail(self, printed: bytearray, length: int = MESSAGE_LENGTH) -> str:
        return self._redact(printed.decode(errors="replace")).strip()[-length:]

    def _redact(self, text: str) -> str:
        """Returns text as a caller may see it. Cut it only afterwards, or half a Secret shows."""
        # A message reaches logs and status, which cannot hold half of a surrogate pair.
        return self._revision.redact(text).encode(errors="backslashreplace").decode()
