"""Counts the tokens of a request: as the provider reports them, or else by the size of the text."""

import math
from dataclasses import dataclass
from typing import Any

_BYTES_PER_TOKEN = 4
_TEXT_FIELDS = {
    "content",
    "text",
    "delta",
    "arguments",
    "refusal",
    "reasoning",
    "reasoning_content",
}


def estimated_tokens(text: bytes) -> int:
    return math.ceil(len(text) / _BYTES_PER_TOKEN)


@dataclass
class TokenUsage:
    prompt: int = 0
    completion: int = 0
    estimated: bool = False

    def read(self, reply: dict[str, Any]) -> None:
        """Takes in a whole reply, or one event of a stream."""
        # The last event of the Responses API holds the whole response.
        whole = reply["response"] if isinstance(reply.get("response"), dict) else reply
        prompt = _reported(whole.get("usage"), "prompt_tokens", "input_tokens")
        completion = _reported(whole.get("usage"), "completion_tokens", "output_tokens")
        if prompt:
            self.prompt, self.completion, self.estimated = prompt, completion, False
        elif more := _text_tokens({key: reply.get(key) for key in ("choices", "output", "delta")}):
            self.completion += more
            self.estimated = True


def _reported(usage: object, *names: str) -> int:
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return next((count for count in counts if isinstance(count, int) and count > 0), 0)


def _text_tokens(value: object, field: str = "") -> int:
    if isinstance(value, dict):
        return sum(_text_tokens(each, name) for name, each in value.items())
    if isinstance(value, list):
        return sum(_text_tokens(each, field) for each in value)
    if isinstance(value, str) and field in _TEXT_FIELDS:
        return estimated_tokens(value.encode(errors="replace"))
    return 0
