"""A stream's events are found wherever the network splits its bytes."""

import pytest

from skill_operator.models.replies import ReplyReader

EVENTS = [b'event: a\r\ndata: {"a":\r\ndata: 1}\r\n\r\n', b'data:{"b": 2}\n\n', b"data: [DONE]"]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
async def test_events(size):
    text = b": comment\n\n" + b"".join(EVENTS)
    chunks = (text[start : start + size] for start in range(0, len(text), size))

    async def read():
        return next(chunks, b"")

    found = [each async for each in ReplyReader(read, 1, lambda _: None).pieces(streamed=True)]
    assert found == list(zip(EVENTS, [{"a": 1}, {"b": 2}, {}], strict=True))
