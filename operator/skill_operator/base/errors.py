"""Lists every way in which a call can fail. HTTP, MCP, the CLI and SkillRuns all report these."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, Self

_AUTHOR = "This is a fault in the skill; tell its author."
_RETRYABLE = True


class ErrorKind(StrEnum):
    """The kinds of error. Each has a name, an HTTP status, a code and a hint for the caller."""

    status: int
    code: str
    hint: str
    retryable: bool

    def __new__(cls, name: str, status: int, code: str, hint: str, retryable: bool = False) -> Self:
        kind = str.__new__(cls, name)
        kind._value_ = name
        kind.status, kind.code, kind.hint, kind.retryable = status, code, hint, retryable
        return kind

    @classmethod
    def parse(cls, name: str, default: "ErrorKind") -> "ErrorKind":
        """Returns the kind with this name, or the default for a name from a newer release."""
        return cls.__members__.get(name.upper(), default)

    INVALID_INPUT = ("invalid_input", 400, "E_SKILL_004", "Correct the fields named in details.")
    CRASHED = ("crashed", 502, "E_SKILL_005", _AUTHOR)
    TIMEOUT = ("timeout", 504, "E_SKILL_006", "Ask for less work, or have timeout_seconds raised.")
    SKILL_ERROR = ("skill_error", 422, "E_SKILL_900", "The message is the skill's own.")
    MALFORMED_JSON = ("malformed_json", 400, "E_SKILL_901", "Send one JSON object, in UTF-8.")
    UNAUTHENTICATED = (
        "unauthenticated",
        401,
        "E_SKILL_902",
        "Send a bearer token; `skillctl token` makes one.",
    )
    FORBIDDEN = ("forbidden", 403, "E_SKILL_903", "Call the server by its own address.")
    NOT_FOUND = (
        "not_found",
        404,
        "E_SKILL_904",
        "GET /v1/skills lists the skills that you may call.",
    )
    DISABLED = ("disabled", 403, "E_SKILL_905", "Its owner has switched it off.")
    NOT_CALLABLE = (
        "not_callable",
        400,
        "E_SKILL_906",
        "Read its instructions and follow them yourself.",
    )
    TOO_LARGE = ("too_large", 413, "E_SKILL_907", "Send less, or put the data in a workspace.")
    CONFIRMATION_REQUIRED = (
        "confirmation_required",
        428,
        "E_SKILL_908",
        "Ask the user, then repeat the call with `X-Skill-Confirm: true`.",
    )
    OVERLOADED = ("overloaded", 429, "E_SKILL_909", "Nothing ran. Try again shortly.", _RETRYABLE)
    UNAVAILABLE = ("unavailable", 503, "E_SKILL_910", "Nothing ran. Try again shortly.", _RETRYABLE)
    LOST = ("lost", 502, "E_SKILL_911", "The call may have run. Check before you repeat it.")
    OUT_OF_MEMORY = (
        "out_of_memory",
        502,
        "E_SKILL_912",
        "Ask for less work, or have memory_limit raised.",
    )
    OUTPUT_TOO_LARGE = ("output_too_large", 502, "E_SKILL_913", "Ask for a smaller result.")
    INVALID_OUTPUT = ("invalid_output", 502, "E_SKILL_914", _AUTHOR)
    TRANSIENT = ("transient", 503, "E_SKILL_915", "Try again later.", _RETRYABLE)
    METHOD_NOT_ALLOWED = (
        "method_not_allowed",
        405,
        "E_SKILL_916",
        "The Allow header lists the methods.",
    )
    RATE_LIMITED = (
        "rate_limited",
        429,
        "E_SKILL_917",
        "Nothing ran. Wait for Retry-After.",
        _RETRYABLE,
    )
    CONFLICT = ("conflict", 409, "E_SKILL_918", "Use a new Idempotency-Key for each new input.")
    CANCELLED = ("cancelled", 409, "E_SKILL_919", "It may have run in part.")
    EVICTED = ("evicted", 502, "E_SKILL_920", "Check what it did before you run it again.")
    IMAGE_PULL_FAILED = (
        "image_pull_failed",
        502,
        "E_SKILL_921",
        "Nothing ran. Check the image and its pull Secret.",
    )
    QUOTA_EXCEEDED = (
        "quota_exceeded",
        503,
        "E_SKILL_922",
        "Nothing ran. Wait, or have the quota raised.",
        _RETRYABLE,
    )
    CANNOT_START = ("cannot_start", 503, "E_SKILL_923", "Tell the skill's owner.")
    DISK_FULL = (
        "disk_full",
        502,
        "E_SKILL_924",
        "Ask for less work, or have the skill write less.",
    )
    WORKSPACE_FULL = (
        "workspace_full",
        413,
        "E_SKILL_925",
        "Delete files or workspaces that you no longer need.",
    )
    STORAGE_FAILED = (
        "storage_failed",
        503,
        "E_SKILL_926",
        "Nothing ran. Try again shortly.",
        _RETRYABLE,
    )
    NOT_SAVED = (
        "not_saved",
        502,
        "E_SKILL_927",
        "The call ran. Look at the workspace before you repeat it.",
    )
    NO_STORAGE = ("no_storage", 501, "E_SKILL_928", "Ask the platform's owner to set one.")
    STEP_FAILED = (
        "step_failed",
        502,
        "E_SKILL_929",
        "Earlier steps may have run. The message names the one that failed, and why.",
    )
    INTERNAL = ("internal", 500, "E_SKILL_999", "The gateway's log has the cause.")


@dataclass(frozen=True)
class ErrorBody:
    """A refusal or a failure, as its caller sees it."""

    error: str
    kind: ErrorKind
    message: str
    hint: str
    retryable: bool
    details: list[dict[str, str]]


class Failure(Exception):
    """An error that is reported to the caller. A skill may give its own code and hint."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        code: str | None = None,
        hint: str | None = None,
        details: list[dict[str, str]] | None = None,
        retry_after: int = 1,
        findings: object = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.message, self.details = kind, message, details or []
        self.status, self.retryable = kind.status, kind.retryable
        self.code, self.hint = code or kind.code, hint or kind.hint
        self.retry_after = retry_after
        self.findings = findings
        """The output of the skill's pre-check, for the person who is asked to confirm."""

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Failure":
        kind = ErrorKind.parse(body["kind"], default=ErrorKind.INTERNAL)
        return cls(
            kind,
            body["message"],
            code=body["error"],
            hint=body["hint"],
            details=body["details"],
            findings=body.get("precheck"),
        )

    def to_json(self) -> dict[str, Any]:
        body = ErrorBody(
            self.code, self.kind, self.message, self.hint, self.retryable, self.details
        )
        return asdict(body) | ({} if self.findings is None else {"precheck": self.findings})
