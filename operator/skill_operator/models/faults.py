"""Tells a provider's failure, after which another model is tried, from a fault in the request."""

import re
from typing import Any
from urllib.parse import urlsplit

from skill_operator.api.models import ModelEndpoint
from skill_operator.models.errors import ModelApiError

OVERFLOW = "context_overflow"
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceeds the context window"  # OpenAI
    r"|maximum context length|maximum model length|model's context length"  # vLLM
    r"|max_tokens must be at least 1, got -"  # vLLM, when the prompt leaves no room
    r"|exceed_context_size|exceeds the available context size"  # llama.cpp
    r"|prompt is too long|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_ABOUT_THE_KEY = re.compile(r"api[-_ ]?key", re.IGNORECASE)
_BAD_REQUEST = (400, 413, 422)
_MAX_MESSAGE = 2000


class ProviderFault(Exception):
    """A model did not answer. The reason is one of our own words, or `status_` and a number."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    @property
    def is_outage(self) -> bool:
        """False if the model may well answer other requests. A 404 may be for one path only."""
        return self.reason not in (OVERFLOW, "reply_too_large", "status_404")


def error_in(reply: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the error that a reply or an event holds, if any."""
    whole = reply["response"] if isinstance(reply.get("response"), dict) else reply
    if error := whole.get("error"):
        return error if isinstance(error, dict) else {"message": error}
    return reply if "error" in (reply.get("object"), reply.get("type")) else None


def judge(
    status: int, error: dict[str, Any], endpoint: ModelEndpoint, key: str | None
) -> ProviderFault | ModelApiError:
    """Returns what to raise for a provider's error. Only a bad request's text reaches the skill."""
    if status == 200:  # An error in a stream can give its status only as its code.
        status = error["code"] if error.get("code") in range(400, 600) else 500
    text = " ".join(str(error.get(field)) for field in ("code", "type", "message"))
    if status != 429 and _OVERFLOW.search(text):
        return ProviderFault(OVERFLOW)
    if status not in _BAD_REQUEST or _ABOUT_THE_KEY.search(text):
        return ProviderFault(f"status_{status}")

    def shown(field: str) -> str | None:
        if not isinstance(value := error.get(field), str):
            return None
        address = urlsplit(endpoint.url)
        for secret in filter(None, (key, endpoint.url, address.netloc, address.hostname)):
            value = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", value)
        # A short key, such as `none`, is masked only as a whole word.
        return (value.replace(key, "***") if key and len(key) > 7 else value)[:_MAX_MESSAGE]

    message = f"{endpoint.name} refused the request: {shown('message') or 'it gave no reason'}"
    code = shown("code") or "invalid_input"
    return ModelApiError(status, code, message, outcome="invalid_input", param=shown("param"))
