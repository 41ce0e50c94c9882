"""Each request on a kept connection has its own time limit, and a closed one is freed."""

import asyncio
import contextlib
import gc
import weakref

import pytest

from skill_operator.calls.connection_pool import ConnectionPool
from tests.harness.gateway import until


@pytest.fixture
async def address():
    async def answer_once(reader, writer):
        with contextlib.closing(writer):
            await reader.readline()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            await reader.read()

    async with await asyncio.start_server(answer_once, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@pytest.mark.parametrize("first_limit", [1, 600])
async def test_a_request_ends_at_its_own_limit_whatever_the_last_one_had(address, first_limit):
    loop = asyncio.get_running_loop()
    with contextlib.closing(ConnectionPool()) as pool:
        assert await pool.exchange(address, [b"first\n"], first_limit) == (200, b"ok")
        began = loop.time()
        with pytest.raises(ConnectionError):
            await asyncio.wait_for(pool.exchange(address, [b"second\n"], 1.2), 60)
        assert loop.time() - began >= 1.19


async def test_a_closed_connection_is_freed_with_no_collection_of_cycles(address, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    with contextlib.closing(ConnectionPool()) as pool:
        assert await pool.exchange(address, [b"first\n"], 60) == (200, b"ok")
        connection = weakref.ref(pool._idle[address][0])
    await until(lambda: connection() is None)
