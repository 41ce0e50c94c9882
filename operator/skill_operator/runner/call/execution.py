"""One call, from its body to the last line of its reply, by the rules of the process protocol."""

import codecs
import re
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from .. import json_text
from ..config import RunnerShape
from ..errors import CallError, CallErrorKind, Problem, advice
from ..inside import CALL_HEADERS, UNCAUGHT
from ..json_text import Text
from ..launch.monitor import ProcessMonitor, Requester
from ..launch.process import CallProcess
from ..log import log
from ..revision import PreparedRevision
from . import flags, script, script_reply, stdout

TRANSIENT = 75
BACKOFF_SECONDS = (0.2, 0.8)
MESSAGE_LENGTH = 2000
LOG_LENGTH = 16000
NODE_CRASH = re.compile(r"\nNode\.js v[\d.]+$")
PYTHON_OUT_OF_MEMORY = re.compile(r"^[\w.]*MemoryError\b.*\Z", re.MULTILINE)


class Execution:
    def __init__(
        self, revision: PreparedRevision, headers: dict[str, str], client: Requester
    ) -> None:
        self._revision, self._client = revision, client
        self._wants_logs = headers.get("x-skill-logs") == "1"
        self._variables = {
            variable: headers[header].replace("\0", "")
            for header, variable in CALL_HEADERS.items()
            if header in headers
        }
        self._secrets: dict[str, str] = {}
        self._stdout, self._stderr = bytearray(), bytearray()
        self._began = time.monotonic()

    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 6)

    def run(self, body: bytes) -> Text:
        log("started", request_id=self._variables.get(CALL_HEADERS["x-request-id"]))
        try:
            if self._revision.problems:
                raise self._revision.problems[0]
            self._secrets = self._revision.environment.secrets()
            mask = self._revision.environment.mask
            if (send := self._client.progress) and mask():
                self._client = self._client._replace(
                    progress=lambda events: send(mask().json(events))
                )
            typed = (
                self._revision.config.shape == RunnerShape.TYPED and not self._revision.config.flags
            )
            return self._typed(body) if typed else self._script(body)
        except CallError as error:
            failure = error
        except Problem as problem:
            failure = CallError(CallErrorKind.CRASHED, str(problem))
        except OSError as error:
            log("call_failed", errno=error.errno)
            failure = CallError(
                CallErrorKind.CRASHED, f"The runner could not run the skill: {error}"
            )
        message = self._shown(failure.message)[: 2 * MESSAGE_LENGTH]
        code = failure.code and self._shown(failure.code)
        error_fields = {"kind": failure.kind, "code": code, "message": message}
        return self._last_line(b"error", [json_text.dumps(error_fields)])

    def _last_line(self, key: bytes, value: Iterable[bytes]) -> Text:
        """The gateway cuts the output from this line by position, so its form is fixed."""
        line = bytearray(b'{"%b":' % key)
        for piece in value:
            line += piece
        line += b',"seconds":%.6f' % self.seconds()
        if self._wants_logs:
            both = f"{stdout.logs(self._stdout)}\n{self._stderr.decode(errors='replace')}"
            line += b',"logs":' + json_text.dumps(self._shown(both).strip()[-LOG_LENGTH:])
        line += b"}\n"
        return line

    def _script(self, body: bytes) -> Text:
        request = script.parse(body, self._revision.config)
        with self._revision.workspaces.fresh() as workspace:
            script.write_files(workspace, request.files)
            sent_files = bool(request.files)
            process = self._revision.start_script(
                request.script, request.args, workspace, self._secrets, self._variables, sent_files
            )
            status = self._watch(process, request.stdin)
            if self._revision.config.flags:
                self._check_ending(status)
            warnings = self._revision.path_warnings(request.args, workspace, sent_files)
            if self._mask_stderr():
                warnings.append("The value of a Secret in stderr was replaced by ***.")
            reply = script_reply.write(
                status, self._stdout, self._stderr, workspace, request.files, warnings
            )
            return self._last_line(b"output", reply)

    def _mask_stderr(self) -> bool:
        """A script's traceback reaches its caller in stderr. Returns whether it held a Secret."""
        if not (self._stderr and (mask := self._revision.environment.mask())):
            return False
        before, text = self._stderr, mask.text(self._stderr.decode(errors="surrogateescape"))
        self._stderr = bytearray(text, errors="surrogateescape", encoding="utf-8")
        return self._stderr != before

    def _check_ending(self, status: int) -> None:
        """An exit status is the script's answer, unless it never got as far as giving one."""
        said = self._stderr.decode(errors="replace")
        if status == 2 and (refusal := flags.refusal(self._shown(said))):
            raise CallError(
                CallErrorKind.INVALID_INPUT, f"The script refused its arguments: {refusal}"
            )
        if status == 1 and flags.has_traceback(said):
            raise self._failure(UNCAUGHT)

    def _typed(self, body: bytes) -> Text:
        status = self._try(body)
        for seconds in BACKOFF_SECONDS:
            if status == TRANSIENT:
                self._client.pause(seconds)
                status = self._try(body)
        if self._stdout.startswith(codecs.BOM_UTF8):
            del self._stdout[: len(codecs.BOM_UTF8)]
        if status != 0:
            raise self._failure(status)
        if found := stdout.result(self._stdout):
            return self._last_line(b"output", stdout.output(self._stdout, found))
        said = self._tail(self._stdout)
        reason = f"Its stdout ends with:\n{said}" if said else "Its stdout is empty."
        raise CallError(
            CallErrorKind.INVALID_OUTPUT, f"The skill printed no valid JSON result. {reason}"
        )

    def _try(self, body: bytes) -> int:
        if worker := self._revision.worker:
            ran = worker.run(body, self._secrets, self._variables, self._client)
            status, self._stdout, self._stderr = ran
            return status
        with self._revision.workspaces.fresh() as workspace:
            process = self._revision.start_entrypoint(workspace, self._secrets, self._variables)
            return self._watch(process, body)

    def _watch(self, process: CallProcess, stdin: bytes) -> int:
        config = self._revision.config
        with process:
            watch = ProcessMonitor(
                process, config.timeout_seconds, config.memory_bytes, self._client
            )
            self._stdout, self._stderr = watch.stdout, watch.stderr
            return watch.until_exit(stdin)

    def _failure(self, status: int) -> CallError:
        said = self._tail(self._stderr)
        if status == 1 and NODE_CRASH.search(said):
            status = UNCAUGHT
        if status in (1, TRANSIENT):
            code, message = stdout.own_error(self._stdout)
            message = message or said or code or f"The skill exited with status {status}."
            if status == 1:
                return CallError(CallErrorKind.SKILL_ERROR, message, code)
            return CallError(
                CallErrorKind.TRANSIENT, f"The skill failed three times in a row: {message}", code
            )
        kind = CallErrorKind.CRASHED
        if status == UNCAUGHT:
            what = "raised an uncaught exception"
            kind = CallErrorKind.OUT_OF_MEMORY if PYTHON_OUT_OF_MEMORY.search(said) else kind
        elif status < 0:
            what = f"was killed by signal {-status}"
            with suppress(ValueError):
                what = f"was killed by {signal.Signals(-status).name}"
        else:
            what = f"exited with status {status}"
        message = f"The skill {what}" + (f":\n{said}" if said else ".")
        return CallError(kind, message + advice(said, self._revision.config.network))

    def _tail(self, printed: bytearray) -> str:
        return self._shown(printed.decode(errors="replace")).strip()[-MESSAGE_LENGTH:]

    def _shown(self, text: str) -> str:
        """Text as a caller may see it. Mask before cutting, or half a Secret would show."""
        text = self._revision.environment.masked(text).replace(f"{self._revision.skill}/", "")
        return text.encode(errors="backslashreplace").decode()  # a message reaches logs and status
