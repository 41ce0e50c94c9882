"""Elects a leader with a Lease.

The library's own election sets no deadline on its requests, and never releases the Lease.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import LEASE, Object

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The leader could not renew the Lease in time."""


class Lease:
    def __init__(
        self, client: KubeClient, namespace: str, name: str, identity: str, seconds: int
    ) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = identity
        self._duration = seconds
        # A leader that cannot renew gives up before a standby may take over.
        self._renew_deadline = seconds * 12 / 15
        self._retry_period = seconds * 2 / 15
        self._last_version, self._last_changed_at = "", 0.0

    @contextlib.asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """Waits for the lead. Losing it cancels the block and raises LeaseLost in a group."""
        while not await self._set_holder(self._identity):
            await asyncio.sleep(self._retry_period)
        log.info("leading")
        try:
            async with asyncio.TaskGroup() as tasks:
                renewing = tasks.create_task(self._renew())
                yield
                renewing.cancel()
        finally:
            await self._set_holder("")

    async def _renew(self) -> None:
        renewed = time.monotonic()
        while True:
            await asyncio.sleep(self._retry_period)
            tried = time.monotonic()
            left = renewed + self._renew_deadline - tried
            if left <= 0:
                raise LeaseLost
            if await self._set_holder(self._identity, left):
                renewed = tried

    async def _set_holder(self, holder: str, seconds: float = 3) -> bool:
        """Writes the holder, unless another holds the Lease. An empty holder releases it."""
        try:
            async with asyncio.timeout(seconds):
                lease = await self._client.get(LEASE, self._namespace, self._name)
                if lease and not self._available(lease):
                    return False
                spec = {
                    "holderIdentity": holder,
                    "leaseDurationSeconds": self._duration,
                    "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
                }
                if lease:
                    path = LEASE.path(self._namespace, self._name)
                    await self._client.request("PUT", path, lease | {"spec": spec})
                else:
                    metadata = {"namespace": self._namespace, "name": self._name}
                    await self._client.create(LEASE, LEASE.new(metadata, spec=spec))
        except (ApiError, TimeoutError) as error:
            log.warning("cannot take the Lease: %s", str(error) or "timed out")
            return False
        return True

    def _available(self, lease: Object) -> bool:
        # Expiry is timed on this clock, since the holder's may differ.
        version = lease["metadata"]["resourceVersion"]
        if version != self._last_version:
            self._last_version, self._last_changed_at = version, time.monotonic()
        # The holder's duration counts, because an upgrade may have given this pod a shorter one.
        duration = lease["spec"].get("leaseDurationSeconds", self._duration)
        expired = time.monotonic() - self._last_changed_at > duration
        return expired or lease["spec"].get("holderIdentity") in (None, "", self._identity)
