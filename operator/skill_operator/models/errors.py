"""The errors that a skill gets from the models' API, in the form that OpenAI's clients read."""

import json


class ModelApiError(Exception):
    """An error for the skill. Its message never holds a provider's key or address."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        outcome: str | None = None,
        param: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        """`outcome` replaces the code in audit lines and metrics, if a provider chose the code."""
        super().__init__(code)
        self.status, self.code, self.message, self.param = status, code, message, param
        self.outcome, self.headers = outcome or code, headers or {}

    def body(self) -> bytes:
        kind = "rate_limit_error" if self.status == 429 else "invalid_request_error"
        if self.status >= 500:
            kind = "server_error"
        error = {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        return json.dumps({"error": error}).encode()
