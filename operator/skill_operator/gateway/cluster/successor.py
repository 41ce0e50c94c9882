"""Keeps a stopping gateway in service until another one is ready.

A Service that has no ready pod sends connections to its terminating ones.
"""

import asyncio
import contextlib
import time

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import POD

_START_SECONDS = 120
"""The longest wait for another gateway to become ready."""
_CREATE_SECONDS = 10
"""If no other pod exists after this long, the gateways were scaled to zero."""


async def wait_for_successor(client: KubeClient, platform: Platform) -> None:
    namespace, own_name = platform.namespace, platform.pod
    began, waited = time.monotonic(), False
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while True:
                try:
                    bodies = await client.items(POD, namespace, names.GATEWAY_SELECTOR)
                except ApiError as error:
                    if error.status in (401, 403):  # The chart was uninstalled.
                        return
                else:
                    pods = [CachedPod.parse(body) for body in bodies]
                    others = [p for p in pods if p.key.name != own_name and not p.terminating]
                    if any(pod.ready for pod in others):
                        break
                    if not others and time.monotonic() - began > _CREATE_SECONDS:
                        return
                waited = True
                await asyncio.sleep(0.5)
            if waited:
                # Every node must first learn of the pod that has just become ready.
                await asyncio.sleep(platform.stop_delay_seconds)
