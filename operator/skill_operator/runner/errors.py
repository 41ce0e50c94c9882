"""The runner's exceptions, and the kinds of error that it reports."""

from enum import StrEnum

OUTPUT_LIMIT = 4 << 20
RUN_OUTPUT_LIMIT = 1 << 20


class CallErrorKind(StrEnum):
    """The kinds of error that a runner reports, named as in the platform's `ErrorKind`."""

    INVALID_INPUT = "invalid_input"
    INVALID_OUTPUT = "invalid_output"
    OUTPUT_TOO_LARGE = "output_too_large"
    SKILL_ERROR = "skill_error"
    TRANSIENT = "transient"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    DISK_FULL = "disk_full"
    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    WORKSPACE_FULL = "workspace_full"
    STORAGE_FAILED = "storage_failed"
    NOT_SAVED = "not_saved"
    INTERRUPTED = "interrupted"  # a Job's pod was stopped, which callers see as `evicted`


class CallError(Exception):
    """One call has failed. `code` is the skill's own error code, if it gave one."""

    def __init__(
        self, kind: CallErrorKind, message: str, code: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(message)
        self.kind, self.message, self.code, self.hint = kind, message, code, hint


class Problem(Exception):
    """The revision cannot run any call, for a reason that its author can mend."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        place = f"{file}:{line}" if line else file
        super().__init__(f"{place}: {message}" if place else message)
        self.message, self.file, self.line = message, file, line


class Disconnected(Exception):
    """The client has gone, and nobody is left to answer."""


def too_large(what: str) -> CallError:
    return CallError(
        CallErrorKind.OUTPUT_TOO_LARGE, f"The skill's {what} passed {OUTPUT_LIMIT >> 20} MiB."
    )


def timed_out(seconds: float) -> CallError:
    return CallError(CallErrorKind.TIMEOUT, f"The skill did not finish in {seconds:g} s.")
