"""The relay in front of real llama.cpp servers. Only routing is asserted, never an answer."""

import openai
import pytest

from tests.harness.llama import llama_server
from tests.harness.model_relay import relaying
from tests.harness.models import KEY


def test_an_overflow_fails_over_and_a_stream_is_counted():
    with llama_server(256, KEY) as small, llama_server(512, KEY) as large:
        key = {"apiKeyEnv": "MODEL_KEY"}
        entries = [
            {"name": "keyless", "url": small, "contextLength": 256},
            {"name": "small", "url": small, "contextLength": 256} | key,
            {"name": "large", "url": large, "contextLength": 512} | key,
        ]
        with relaying(entries) as relay:
            usage = relay.chat(max_tokens=4).usage
            line = relay.audited()
            assert line["model"] == "small"
            assert line["failovers"] == [{"model": "keyless", "reason": "status_401"}]
            assert line["prompt_tokens"] == usage.prompt_tokens
            assert line["completion_tokens"] == usage.completion_tokens

            chunks = list(relay.chat("one " * 260, "small", max_tokens=4, stream=True))
            assert len(chunks) > 1 and all(chunk.choices for chunk in chunks)
            line = relay.audited(2)
            assert (line["model"], line["outcome"], line["estimated"]) == ("large", "ok", False)
            assert line["failovers"] == [{"model": "small", "reason": "context_overflow"}]
            assert line["prompt_tokens"] > 260 and 1 <= line["completion_tokens"] <= 4

            events = relay.client.responses.create(
                model="small", input="Hello?", max_output_tokens=4, stream=True
            )
            usage = list(events)[-1].response.usage
            assert relay.audited(3)["prompt_tokens"] == usage.input_tokens

            with pytest.raises(openai.BadRequestError) as raised:
                relay.chat("one " * 600, "small")
            assert raised.value.code == "context_length_exceeded"
