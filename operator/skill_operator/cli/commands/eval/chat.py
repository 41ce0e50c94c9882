"""Asks a model at an OpenAI-compatible API for its next message."""

import asyncio
import os
import re
import time
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from pydantic import BaseModel, Field, ValidationError
from yarl import URL

from skill_operator.cli.output import USAGE_ERROR, fail

_OPENAI = "https://api.openai.com/v1"
_TIMEOUT = aiohttp.ClientTimeout(total=300, connect=10)
_TRIES = 4
_MAX_PAUSE = 60


class ChatError(Exception):
    """The model cannot be reached, or gave no chat completion."""


class _Function(BaseModel, extra="allow"):
    name: str
    arguments: Any = None


class ChatToolCall(BaseModel, extra="allow"):
    id: str | None = None
    function: _Function


class ChatMessage(BaseModel, extra="allow"):
    """A model's message. It keeps other fields, since some APIs want their reasoning sent back."""

    role: str = "assistant"
    content: Any = None
    tool_calls: list[ChatToolCall] | None = None


class _Choice(BaseModel):
    message: ChatMessage


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class ChatModel:
    label: str
    """The model as the command line names it."""
    name: str
    url: URL
    api_key: str = field(repr=False)
    parameters: dict[str, float]
    """Further fields of each request, such as `temperature`."""

    async def answer(
        self, session: aiohttp.ClientSession, messages: list[Any], tools: list[Any]
    ) -> tuple[ChatMessage, float]:
        """Returns the message, and the seconds of the try that gave it. Raises ChatError."""
        body = {"model": self.name, "messages": messages, "tools": tools, **self.parameters}
        for tries in range(1, _TRIES + 1):
            start = time.monotonic()
            reply, text = await self._post(session, body)
            if tries == _TRIES or (reply.status != 429 and reply.status < 500):
                break
            asked = reply.headers.get("Retry-After", "")
            await asyncio.sleep(min(int(asked) if asked.isdecimal() else 2**tries, _MAX_PAUSE))
        if reply.status in (401, 403):  # The body of such a refusal may quote part of the key.
            fix = f"It got no key. Pass --key {self.url.host_port_subcomponent}=VARIABLE."
            raise self._error(
                f"answered {reply.status}. {'Check its key.' if self.api_key else fix}"
            )
        if reply.status != 200:
            raise self._error(f"answered {reply.status}: {self._quoted(text)}")
        try:
            message = _Completion.model_validate_json(text).choices[0].message
        except ValidationError:
            raise self._error(f"gave no chat completion: {self._quoted(text)}") from None
        return message, time.monotonic() - start

    async def _post(
        self, session: aiohttp.ClientSession, body: dict[str, Any]
    ) -> tuple[aiohttp.ClientResponse, str]:
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        try:
            async with session.post(
                self.url, json=body, headers=headers, allow_redirects=False, timeout=_TIMEOUT
            ) as reply:
                return reply, await reply.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            cause = self._quoted(str(error)) or "it timed out"
            raise self._error(f"did not answer: {cause}") from None

    def _quoted(self, text: str) -> str:
        masked = text.replace(self.api_key, "***") if self.api_key else text
        return " ".join(masked.split())[:400]

    def _error(self, what: str) -> ChatError:
        return ChatError(f"the model {self.name} at {self.url.with_query(None)} {what}")


def read_models(
    models: list[str], keys: list[str], parameters: dict[str, float]
) -> list[ChatModel]:
    """Reads the options --model and --key, and gives each model the key of its own host."""
    base = os.environ.get("OPENAI_BASE_URL")
    default, default_key = _chat_url(base or _OPENAI), os.environ.get("OPENAI_API_KEY", "").strip()
    by_host = dict(map(_host_and_key, keys))
    found = []
    for label in dict.fromkeys(models):
        name, *given = re.split(r"@(?=\w+://)", label, maxsplit=1)
        if not name or not (given or base or default_key or by_host):
            fail(f"write --model {name or 'NAME'}@URL, or set OPENAI_BASE_URL", USAGE_ERROR)
        url = _chat_url(given[0]) if given else default
        own_key = default_key if url.origin() == default.origin() else ""
        api_key = by_host.get(url.host_port_subcomponent or "", own_key)
        found.append(ChatModel(label, name, url, api_key, parameters))
    if unused := by_host.keys() - {model.url.host_port_subcomponent for model in found}:
        fail(f"--key names {min(unused)}, which is no model's HOST or HOST:PORT", USAGE_ERROR)
    return found


def _host_and_key(option: str) -> tuple[str, str]:
    host, _, variable = option.partition("=")
    key = os.environ.get(variable, "").strip()
    if not key:
        fail("--key takes HOST=VARIABLE, with the name of a variable that is set", USAGE_ERROR)
    return host.lower(), key


def _chat_url(base: str) -> URL:
    try:
        url = URL(base)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password:
        fail("a model's URL must start with http:// or https:// and hold no password", USAGE_ERROR)
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    return url.with_path(f"{path}/chat/completions", keep_query=True)
