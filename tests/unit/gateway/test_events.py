"""The exact bytes of a call's server-sent events, and what must not disturb them."""

import asyncio
import signal

import pytest

from skill_operator.gateway import events
from tests.harness import sockets
from tests.harness.gateway import gateway, held, until

KEEP_ALIVE = b": waiting\n\n"


@pytest.mark.parametrize("count", [0, 2])
async def test_progress_comes_before_the_result(count):
    async def answer(_):
        progress = '{"event":"step","data":{"n":1.10,\r"to":"北京"}}\n'.encode()
        return progress * count + b'{"output":{"n":2.50},"seconds":1}\n'

    async with gateway(answer) as site:
        reply = await site.call("one", "a", sockets.as_events)
    event = 'event: progress\ndata: {"event": "step", "data": {"n":1.10, "to":"北京"}}\n\n'
    assert reply.text == event * count + 'event: result\ndata: {"n":2.50}\n\n'
    assert reply.headers["Content-Type"] == "text/event-stream; charset=utf-8"
    assert (reply.headers["Cache-Control"], reply.headers["X-Accel-Buffering"]) == (
        "no-store",
        "no",
    )
    assert "Connection" not in reply.headers


async def test_no_keep_alive_falls_inside_a_large_result(monkeypatch):
    monkeypatch.setattr(events, "_KEEP_ALIVE_SECONDS", 0.001)
    output = b'{"text":"%b"}' % (b"x" * 2**22)

    async def answer(_):
        return b'{"output":%b,"seconds":1}\n' % output

    async with gateway(answer) as site:
        connection = site.unread("slow", "a", sockets.as_events)
        await until(lambda: site.audit)
        _, body = await asyncio.to_thread(sockets.read, connection)
    before, result, after = body.partition(b"event: result\ndata: %b\n\n" % output)
    assert result and before.startswith(KEEP_ALIVE)
    assert not (before + after).replace(KEEP_ALIVE, b"")


async def test_a_signal_to_stop_does_not_cut_a_calls_stream(monkeypatch):
    monkeypatch.setattr(events, "_KEEP_ALIVE_SECONDS", 0.001)
    monkeypatch.setattr(events.AppStatus, "should_exit", False)  # Restores it afterwards.
    go, answer = held()
    async with gateway(answer) as site:
        site.server.handle_exit(signal.SIGTERM, None)
        site.server.should_exit = False  # Only the library is to know of the signal.
        call = asyncio.create_task(site.call("one", "a", sockets.as_events))
        await until(lambda: site.ran)
        go.set()
        assert "event: result\ndata: {}\n\n" in (await call).text
