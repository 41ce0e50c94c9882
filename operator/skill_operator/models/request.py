"""Reads a skill's request, and writes it again for each model that is tried."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from skill_operator.api.models import ModelEndpoint
from skill_operator.models.errors import ModelApiError

PATHS = ("chat/completions", "completions", "responses")
_REPLACED = {"model", "models", "fallbacks", "stream", "stream_options"}
"""Some providers take `models` or `fallbacks` as further models, which no policy has granted."""
_REPLY_LIMITS = ("max_completion_tokens", "max_tokens", "max_output_tokens")
_USUAL_REPLY_TOKENS = 256


@dataclass(frozen=True)
class RelayedRequest:
    path: str
    model: str | None
    """The model that the skill named."""
    streamed: bool
    stream_options: dict[str, bool]
    reply_tokens: int
    """How long the reply may be, or a usual length if the request sets no limit."""
    rest: bytes = field(repr=False)
    """All other fields as a JSON object, which takes less memory than the parsed form."""

    @classmethod
    def parse(cls, path: str, text: bytes) -> Self:
        """Takes valid JSON. Raises ModelApiError."""
        body = json.loads(text)
        if not isinstance(body, dict):
            raise ModelApiError(400, "invalid_input", "The body must be a JSON object.")
        if body.get("background"):
            message = "Tokens that are used in the background cannot be counted. Use `stream`."
            raise ModelApiError(400, "invalid_input", message, param="background")
        options = _typed(body, "stream_options", dict, "an object") or {}
        limits = (body.get(name) for name in _REPLY_LIMITS)
        # Some servers ignore the case of a field's name.
        rest = {name: value for name, value in body.items() if name.casefold() not in _REPLACED}
        return cls(
            path,
            body["model"] if isinstance(body.get("model"), str) else None,
            bool(_typed(body, "stream", bool, "true or false")),
            {name: value for name, value in options.items() if isinstance(value, bool)},
            next((n for n in limits if isinstance(n, int) and n > 0), _USUAL_REPLY_TOKENS),
            json.dumps(rest, ensure_ascii=False, separators=(",", ":")).encode(),
        )

    @property
    def lacks_usage(self) -> bool:
        """True for a stream that would report no token counts, as the skill asked for it."""
        is_chunked = self.streamed and self.path != "responses"
        return is_chunked and not self.stream_options.get("include_usage")

    def body_for(self, endpoint: ModelEndpoint, *, add_usage: bool) -> bytes:
        fields: dict[str, object] = {"model": endpoint.upstream_id}
        if self.streamed:
            fields["stream"] = True
            if options := self.stream_options | ({"include_usage": True} if add_usage else {}):
                fields["stream_options"] = options
        ours = json.dumps(fields).encode()
        return ours if self.rest == b"{}" else b"%b,%b" % (ours[:-1], self.rest[1:])


def _typed(body: dict[str, Any], name: str, kind: type, form: str) -> Any:
    value = body.get(name)
    if value is not None and not isinstance(value, kind):
        raise ModelApiError(400, "invalid_input", f"`{name}` must be {form}.", param=name)
    return value
