"""The two ways in which things go wrong: a call fails, or the revision cannot run at all."""

from enum import StrEnum

OUTPUT_LIMIT = 4 << 20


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
    INTERRUPTED = "interrupted"  # a Job's pod was stopped, which callers see as `evicted`


class CallError(Exception):
    def __init__(self, kind: CallErrorKind, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.kind, self.message, self.code = kind, message, code


class Problem(Exception):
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
