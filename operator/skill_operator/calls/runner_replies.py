"""Reads what a runner sends: a call's progress and result, and the findings of its checks.

A runner answers a call with lines of JSON: progress events, then perhaps the call's connections,
and last the output or the error. If `X-Skill-Unread` allows it, a large output may come unread.
"""

import codecs
import json
import re
from dataclasses import dataclass
from typing import Any

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import CallUsage, Reply
from skill_operator.calls.routes import Target
from skill_operator.contract.exact_json import Text
from skill_operator.contract.schema.checker import Mismatch
from skill_operator.runner.call import stdout
from skill_operator.runner.errors import CallError

_OUTPUT, _ERROR, _DATA = b'{"output":', b'{"error":', b',"data":'
_UNREAD = b'{"unread":'
_CRASHED = re.compile(rb'\{"exit_code":\d+,"crashed":true')
ENVELOPE_BYTES = 64
"""The most that a last line holds beside its output."""


@dataclass(frozen=True)
class RunnerProblem:
    """A fault that a runner found in a revision's files. It may not know the place."""

    file: str | None
    line: int | None
    message: str


@dataclass(frozen=True)
class RunnerCheck:
    """What a runner found when it prepared its revision."""

    problems: list[RunnerProblem]
    unenforced: list[str]
    """The limits that the sandbox cannot enforce on this machine."""
    can_parse: bool
    """False for a runner of the first release, which cannot parse a file on request."""
    can_mock: bool = False
    """False where the runner does not make the calls' connections."""


def read_problems(answer: dict[str, Any]) -> list[RunnerProblem]:
    return [RunnerProblem(p["file"], p["line"], p["message"]) for p in answer["problems"]]


def read_check(answer: dict[str, Any]) -> RunnerCheck:
    return RunnerCheck(
        read_problems(answer),
        answer["unenforced"],
        answer.get("parses", False),
        answer.get("mocks", False),
    )


def is_last_line(line: bytes) -> bool:
    return line.startswith((_OUTPUT, _ERROR, _UNREAD))


def read_connections(line: bytes) -> list[dict[str, object]] | None:
    """Returns the destinations that a line lists, or None for a line of another kind."""
    return json.loads(line)["connections"] if line.startswith(b'{"connections":') else None


def read_event(line: bytes) -> tuple[str, Text]:
    """Returns a progress event's name and data."""
    event = json.loads(line)
    data = line[line.index(_DATA) + len(_DATA) : -1]
    return event["event"], Text(_one_line(data))


def read_reply(line: bytes, target: Target, *, is_precheck: bool = False) -> Reply:
    """Splits a call's last line, and checks the output against the revision's contract."""
    if not line.startswith(_OUTPUT):
        fields = json.loads(line)
        failure = _read_failure(fields["error"], target)
        return Reply(fields.get("seconds", 0), failure=failure, **_for_logs(fields))
    output, fields = _split(line)
    if is_precheck:
        return Reply(fields["seconds"], _one_line(output), logs=fields.get("logs", ""))
    reply = _checked(output, fields["seconds"], target)
    reply.logs = fields.get("logs", "")
    if not reply.failure:
        reply.workspace, reply.saved = fields.get("workspace"), tuple(fields.get("saved", ()))
        reply.usage = CallUsage(**fields["usage"]) if "usage" in fields else None
        reply.crash, reply.stderr = fields.get("crash"), fields.get("stderr", "")
    return reply


def read_unread(line: bytes) -> Reply | None:
    """Returns the reply in a last line if the runner has not read its output. Nor does this."""
    if not line.startswith(_UNREAD):
        return None
    output, fields = _split(line)
    return Reply(fields["seconds"], output)


def _split(line: bytes) -> tuple[bytes, dict[str, Any]]:
    """Returns a last line's output, and the fields that follow it."""
    # No field after the seconds has a key of that name, and a quote in a string is always escaped.
    end = line.rindex(b',"seconds":')
    return line[line.index(b":") + 1 : end], json.loads(b"{" + line[end + 1 :])


def output_in(printed: bytes) -> bytes | None:
    """Returns the result in a worker's stdout, by the runner's rules. It may not be JSON."""
    printed = printed.removeprefix(codecs.BOM_UTF8)
    if likely := stdout.likely_result(printed):
        return bytes(likely)
    try:
        span = stdout.result(printed)
        return b"".join(stdout.output(printed, span)) if span else None
    except CallError:
        return None


def _checked(output: bytes, seconds: float, target: Target) -> Reply:
    """Checks a skill's output against the revision's contract."""
    try:
        output = target.checker.output_text(_one_line(output))
    except Mismatch as mismatch:
        message = f"the output breaks the contract: {mismatch}"
        failure = Failure(ErrorKind.INVALID_OUTPUT, message, details=mismatch.problems)
        return Reply(seconds, failure=failure)
    return Reply(seconds, output, crashed=is_crash(target.revision, output))


def _for_logs(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in ("logs", "crash", "stderr") if name in fields}


def is_crash(revision: Revision, output: bytes) -> bool:
    """Says whether a script answered, but ended in a traceback or a signal."""
    return reads_as_crash(output) and revision.contract.takes_files


def reads_as_crash(output: bytes) -> bool:
    return bool(_CRASHED.match(output))


def _read_failure(error: dict[str, Any], target: Target) -> Failure:
    hint = error.get("hint")
    if documented := target.revision.contract.errors.get(error["code"]):
        hint = documented.hint or documented.meaning
    kind = ErrorKind.parse(error["kind"], default=ErrorKind.CRASHED)
    if error["kind"] == "interrupted":
        kind = ErrorKind.EVICTED
    # Once a call has its workspace it runs, and then only the skill may ask for a retry.
    if kind.retryable and kind not in (ErrorKind.TRANSIENT, ErrorKind.STORAGE_FAILED):
        kind = ErrorKind.CRASHED
    return Failure(kind, error["message"], code=error["code"], hint=hint)


def _one_line(text: bytes) -> bytes:
    """Replaces carriage returns, which are white space in JSON but end a server-sent event."""
    return text.replace(b"\r", b" ")
