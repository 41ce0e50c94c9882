"""Every way a call can fail. HTTP, MCP, the CLI and SkillRuns all report these."""

from typing import Any, NamedTuple


class Kind(NamedTuple):
    status: int
    code: str
    hint: str
    retryable: bool = False


_AUTHOR = "This is a fault in the skill; tell its author."

KINDS = {
    "invalid_input": Kind(400, "E_SKILL_004", "Correct the fields named in details."),
    "crashed": Kind(502, "E_SKILL_005", _AUTHOR),
    "timeout": Kind(504, "E_SKILL_006", "Ask for less work, or have timeout_seconds raised."),
    "skill_error": Kind(422, "E_SKILL_900", "The message is the skill's own."),
    "malformed_json": Kind(400, "E_SKILL_901", "Send one JSON object, in UTF-8."),
    "unauthenticated": Kind(401, "E_SKILL_902", "Send a bearer token; `skillctl token` makes one."),
    "forbidden": Kind(403, "E_SKILL_903", "Call the server by its own address."),
    "not_found": Kind(404, "E_SKILL_904", "GET /v1/skills lists the skills that you may call."),
    "disabled": Kind(403, "E_SKILL_905", "Its owner has switched it off."),
    "not_callable": Kind(400, "E_SKILL_906", "Read its instructions and follow them yourself."),
    "too_large": Kind(413, "E_SKILL_907", "Send less, or put the data on a volume."),
    "confirmation_required": Kind(
        428, "E_SKILL_908", "Ask the user, then repeat the call with `X-Skill-Confirm: true`."
    ),
    "overloaded": Kind(429, "E_SKILL_909", "Nothing ran. Try again shortly.", True),
    "unavailable": Kind(503, "E_SKILL_910", "Nothing ran. Try again shortly.", True),
    "lost": Kind(502, "E_SKILL_911", "The call may have run. Check before you repeat it."),
    "out_of_memory": Kind(502, "E_SKILL_912", "Ask for less work, or have memory_limit raised."),
    "output_too_large": Kind(502, "E_SKILL_913", "Ask for a smaller result."),
    "invalid_output": Kind(502, "E_SKILL_914", _AUTHOR),
    "transient": Kind(503, "E_SKILL_915", "Try again later.", True),
    "method_not_allowed": Kind(405, "E_SKILL_916", "The Allow header lists the methods."),
    "rate_limited": Kind(429, "E_SKILL_917", "Nothing ran. Wait for Retry-After.", True),
    "conflict": Kind(409, "E_SKILL_918", "Use a new Idempotency-Key for each new input."),
    "cancelled": Kind(409, "E_SKILL_919", "It may have run in part."),
    "evicted": Kind(502, "E_SKILL_920", "Check what it did before you run it again."),
    "image_pull_failed": Kind(
        502, "E_SKILL_921", "Nothing ran. Check the image and its pull Secret."
    ),
    "quota_exceeded": Kind(
        503, "E_SKILL_922", "Nothing ran. Wait, or have the quota raised.", True
    ),
    "cannot_start": Kind(503, "E_SKILL_923", "Tell the skill's owner."),
    "disk_full": Kind(502, "E_SKILL_924", "Ask for less work, or have the skill write less."),
    "internal": Kind(500, "E_SKILL_999", "The gateway's log has the cause."),
}


class Failure(Exception):
    def __init__(
        self,
        kind: str,
        message: str,
        *,
        code: str | None = None,
        hint: str | None = None,
        details: list[dict[str, str]] | None = None,
        retry_after: int = 1,
    ) -> None:
        super().__init__(message)
        self.kind, self.message, self.details = kind, message, details or []
        self.status, self.retryable = KINDS[kind].status, KINDS[kind].retryable
        self.code, self.hint = code or KINDS[kind].code, hint or KINDS[kind].hint
        self.retry_after = retry_after

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> "Failure":
        kind = body["kind"] if body["kind"] in KINDS else "internal"
        return cls(
            kind, body["message"], code=body["error"], hint=body["hint"], details=body["details"]
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "error": self.code,
            "kind": self.kind,
            "message": self.message,
            "hint": self.hint,
            "retryable": self.retryable,
            "details": self.details,
        }
