"""Runs one call by the rules of the process protocol, from its body to its reply's last line."""

import codecs
import time
from collections.abc import Callable, Iterable

from .. import json_text
from ..config import RunnerShape
from ..errors import CallError, CallErrorKind, Problem
from ..inside import CALL_HEADERS, UNCAUGHT
from ..json_text import Text
from ..launch.launcher import Cancellation, Invocation
from ..launch.spawn import run_script
from ..log import log
from ..revision import PreparedRevision
from . import failure, flags, script, script_reply, stdout

BACKOFF_SECONDS = (0.2, 0.8)  # before each retry of a transient error
MESSAGE_LENGTH = 2000
LOG_LENGTH = 16000

SendProgress = Callable[[bytes], None]


class Execution:
    def __init__(
        self,
        revision: PreparedRevision,
        headers: dict[str, str],
        cancellation: Cancellation,
        send_progress: SendProgress | None,
    ) -> None:
        self._revision, self._send_progress = revision, send_progress
        self._wants_logs = headers.get("x-skill-logs") == "1"
        variables = {
            variable: headers[header].replace("\0", "")
            for header, variable in CALL_HEADERS.items()
            if header in headers
        }
        self._invocation = Invocation(cancellation, variables)
        self._began = time.monotonic()

    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 6)

    def run(self, body: bytes) -> Text:
        """Returns the last line of the reply, which holds the call's output or its error."""
        log("started", request_id=self._invocation.variables.get(CALL_HEADERS["x-request-id"]))
        try:
            return self._run_or_raise(body)
        except CallError as raised:
            error = raised
        except Problem as problem:
            error = CallError(CallErrorKind.CRASHED, str(problem))
        except OSError as cause:
            log("call_failed", errno=cause.errno)
            error = CallError(CallErrorKind.CRASHED, f"The runner could not run the skill: {cause}")
        message = self._redact(error.message)[: 2 * MESSAGE_LENGTH]
        code = self._redact(error.code) if error.code else error.code
        fields = {"kind": error.kind, "code": code, "message": message}
        return self._last_line(b"error", [json_text.dumps(fields)])

    def _run_or_raise(self, body: bytes) -> Text:
        revision = self._revision
        if revision.problems:
            raise revision.problems[0]
        self._invocation.secrets = revision.environment.secrets()
        if self._send_progress:
            self._invocation.on_stdout_lines = self._progress_filter(self._send_progress)
        if revision.config.shape == RunnerShape.TYPED and not revision.config.flags:
            return self._run_entrypoint(body)
        return self._run_script(body)

    def _progress_filter(self, send: SendProgress) -> Callable[[bytes], None]:
        """Returns a function that sends the progress events among lines of stdout, masked."""
        environment = self._revision.environment
        has_secrets = bool(environment.mask())

        def send_events(lines: bytes) -> None:
            if events := stdout.events(lines):
                send(environment.mask().json(events) if has_secrets else events)

        return send_events

    def _run_entrypoint(self, body: bytes) -> Text:
        launcher, invocation = self._revision.launcher, self._invocation
        status = launcher.run(invocation, body)
        for seconds in BACKOFF_SECONDS:
            if status == failure.TRANSIENT:
                invocation.cancellation.sleep(seconds)
                status = launcher.run(invocation, body)

        printed = invocation.stdout
        if printed.startswith(codecs.BOM_UTF8):
            del printed[: len(codecs.BOM_UTF8)]
        if status != 0:
            raise self._failure(status)
        if span := stdout.result(printed):
            return self._last_line(b"output", stdout.output(printed, span))
        tail = self._tail(printed)
        reason = f"Its stdout ends with:\n{tail}" if tail else "Its stdout is empty."
        message = f"The skill printed no valid JSON result. {reason}"
        raise CallError(CallErrorKind.INVALID_OUTPUT, message)

    def _run_script(self, body: bytes) -> Text:
        """Runs a script, or an entrypoint whose inputs become flags, and replies with its files."""
        revision, invocation = self._revision, self._invocation
        request = script.parse(body, revision.config)
        with revision.workspaces.fresh() as workspace:
            script.write_files(workspace, request.files)
            command = [*revision.context.programs.script_command(request.script), *request.args]
            status = run_script(
                revision.context, invocation, command, request.stdin, workspace, bool(request.files)
            )
            if revision.config.flags:
                self._raise_if_unanswered(status)
            warnings = script.path_warnings(revision, request, workspace)
            if self._mask_stderr():
                warnings.append("The value of a Secret in stderr was replaced by ***.")
            reply = script_reply.write(
                status, invocation.stdout, invocation.stderr, workspace, request.files, warnings
            )
            return self._last_line(b"output", reply)

    def _raise_if_unanswered(self, status: int) -> None:
        """Raises if argparse refused the flags, or the script crashed.

        Any other exit status is the script's answer, and goes into the reply.
        """
        stderr = self._invocation.stderr.decode(errors="replace")
        if status == 2 and (refusal := flags.refusal(self._redact(stderr))):
            message = f"The script refused its arguments: {refusal}"
            raise CallError(CallErrorKind.INVALID_INPUT, message)
        if status == 1 and flags.has_traceback(stderr):
            raise self._failure(UNCAUGHT)

    def _mask_stderr(self) -> bool:
        """Masks a script's stderr, which its caller gets. Returns whether that changed it."""
        before = self._invocation.stderr
        if not before:
            return False
        mask = self._revision.environment.mask()
        if not mask:
            return False
        text = mask.text(before.decode(errors="surrogateescape"))
        self._invocation.stderr = bytearray(text, errors="surrogateescape", encoding="utf-8")
        return self._invocation.stderr != before

    def _failure(self, status: int) -> CallError:
        invocation, has_network = self._invocation, self._revision.config.network
        stderr = self._tail(invocation.stderr)
        return failure.from_status(status, invocation.stdout, stderr, has_network)

    def _last_line(self, key: bytes, value: Iterable[bytes]) -> Text:
        """Writes the line in a fixed form, since the gateway cuts the output out by position."""
        line = bytearray(b'{"%b":' % key)
        for piece in value:
            line += piece
        line += b',"seconds":%.6f' % self.seconds()
        if self._wants_logs:
            stderr = self._invocation.stderr.decode(errors="replace")
            logs = self._redact(f"{stdout.logs(self._invocation.stdout)}\n{stderr}")
            line += b',"logs":' + json_text.dumps(logs.strip()[-LOG_LENGTH:])
        line += b"}\n"
        return line

    def _tail(self, printed: bytearray) -> str:
        return self._redact(printed.decode(errors="replace")).strip()[-MESSAGE_LENGTH:]

    def _redact(self, text: str) -> str:
        """Returns text as a caller may see it. Cut it only afterwards, or half a Secret shows."""
        # A message reaches logs and status, which cannot hold half of a surrogate pair.
        return self._revision.redact(text).encode(errors="backslashreplace").decode()
