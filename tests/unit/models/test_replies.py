"""A stream's events are found wherever the network splits its bytes, and it must have an end."""

import pytest

from skill_operator.models.faults import ProviderFault
from skill_operator.models.replies import ReplyReader

EVENTS = [b'event: a\r\ndata: {"a":\r\ndata: 1}\r\n\r\n', b'data:{"b": 2}\n\n', b"data: [DONE]"]


def pieces(text, size=1000):
    chunks = (text[start : start + size] for start in range(0, len(text), size))

    async def read():
        return next(chunks, b"")

    return ReplyReader(read, 1, lambda _: None).pieces(streamed=True)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
async def test_events(size):
    found = [each async for each in pieces(b": comment\n\n" + b"".join(EVENTS), size)]
    assert found == list(zip(EVENTS, [{"a": 1}, {"b": 2}, {}], strict=True))


@pytest.mark.parametrize(
    "last", [b'{"choices": [{"finish_reason": "stop"}]}', b'{"type": "response.completed"}']
)
async def test_a_stream_needs_no_done_if_its_reply_has_ended(last):
    assert len([each async for each in pieces(EVENTS[0] + b"data: %b\n\n" % last)]) == 2


@pytest.mark.parametrize("rest", [b"", b'data: {"choices": [{"del'])
async def test_a_stream_that_just_stops_is_a_fault_and_half_an_event_is_dropped(rest):
    stream = pieces(EVENTS[0] + rest)
    assert await anext(stream) == (EVENTS[0], {"a": 1})
    with pytest.raises(ProviderFault):
        await anext(stream)
