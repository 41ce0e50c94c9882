"""Each request on a kept connection has its own time limit."""

import asyncio
import contextlib

import pytest

from skill_operator.calls.connection_pool import ConnectionPool


@pytest.mark.parametrize("first_limit", [1, 600])
async def test_a_request_ends_at_its_own_limit_whatever_the_last_one_had(first_limit):
    async def answer_once(reader, writer):
        with contextlib.closing(writer):
            await reader.readline()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            await reader.read()

    loop = asyncio.get_running_loop()
    async with await asyncio.start_server(answer_once, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with contextlib.closing(ConnectionPool()) as pool:
            assert await pool.exchange(address, [b"first\n"], first_limit) == (200, b"ok")
            began = loop.time()
            with pytest.raises(ConnectionError):
                await asyncio.wait_for(pool.exchange(address, [b"second\n"], 1.2), 60)
            assert loop.time() - began >= 1.19
