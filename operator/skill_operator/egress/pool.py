"""Keeps connections to hosts open, so that ending TLS in the proxy costs no second handshake.

One that has carried a body or a login of its own goes only to the same call again. Otherwise one
caller could leave something on it that changes another's request.
"""

import asyncio
import time
from dataclasses import dataclass
from typing import NamedTuple

import h11

from skill_operator.egress.connection import HostConnection
from skill_operator.egress.messages import Side
from skill_operator.egress.upstream import Upstream

IDLE_SECONDS = 30
_LIMIT = 32


@dataclass(eq=False)
class PooledConnection:
    side: Side
    place: tuple[str, int, bool]
    """The host, the port, and whether it has TLS."""
    owner: str | None = None
    """The process tree that alone may have it again."""
    was_used: bool = False


class _Idle(NamedTuple):
    since: float
    expiry: asyncio.TimerHandle


class HostPool:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._idle: dict[PooledConnection, _Idle] = {}

    async def take(
        self, connection: HostConnection, tls: bool, idle_for: float
    ) -> PooledConnection:
        """Returns the newest connection that has been idle for at most this long, or a new one."""
        place, earliest = (connection.host, connection.port, tls), time.monotonic() - idle_for
        for pooled, idle in reversed(self._idle.copy().items()):
            is_usable = pooled.place == place and pooled.owner in (None, connection.tree)
            if is_usable and idle.since > earliest:
                self._idle.pop(pooled).expiry.cancel()
                if pooled.side.is_silent():
                    return pooled
                pooled.side.stream.close()
        stream = await self._upstream.connect(connection.host, connection.port, tls=tls)
        return PooledConnection(Side(h11.CLIENT, stream), place)

    def give_back(self, pooled: PooledConnection) -> None:
        pooled.was_used = True
        expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._drop, pooled)
        self._idle[pooled] = _Idle(time.monotonic(), expiry)
        if len(self._idle) > _LIMIT:
            self._drop(next(iter(self._idle)))

    def _drop(self, pooled: PooledConnection) -> None:
        self._idle.pop(pooled).expiry.cancel()
        pooled.side.stream.close()
