"""Reads each gateway pod's stream of reports: what it routes, and how the calls there went."""

import asyncio
import json
import logging
import time
from collections.abc import Callable

import aiohttp

from skill_operator.api import names
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.signing import feedback_authorization
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.kube.cached.pod import CachedPod
from skill_operator.kube.client import KubeClient
from skill_operator.kube.informer import Informer
from skill_operator.kube.kinds import POD
from skill_operator.kube.store import Store
from skill_operator.rollout.feedback import BriefMessage, Feedback

log = logging.getLogger(__name__)


class FeedbackStreams:
    def __init__(
        self,
        client: KubeClient,
        namespace: str,
        runner_client: RunnerClient,
        feedback: Feedback,
        changed: Callable[[ObjectKey], object],
    ) -> None:
        self._runner_client, self._feedback, self._changed = runner_client, feedback, changed
        self._pods = Store(POD, CachedPod, selector=names.GATEWAY_SELECTOR)
        self._pods.subscribe(self._pod_changed)
        self._readers: dict[ObjectKey, asyncio.Task[None]] = {}
        self.informer = Informer(client, self._pods, namespace)

    def _pod_changed(self, changed: CachedPod) -> None:
        key = changed.key
        pod = self._pods.get(*key)
        if pod and pod.ready:
            self._feedback.expect(key.name, time.time())
        if pod and pod.address:
            if key not in self._readers:
                self._readers[key] = asyncio.create_task(self._keep_reading(key))
        elif reader := self._readers.pop(key, None):
            reader.cancel()
            self._notify(self._feedback.drop(key.name, time.time()))

    def _notify(self, keys: list[ObjectKey]) -> None:
        for key in keys:
            self._changed(key)

    async def _keep_reading(self, key: ObjectKey) -> None:
        timeout = aiohttp.ClientTimeout(sock_connect=2, sock_read=10)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            while (pod := self._pods.get(*key)) and pod.address:
                try:
                    await self._read(session, key.name, pod.address)
                except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                    if isinstance(error.__cause__, ConnectionRefusedError):
                        # It has stopped or not yet started, so it routes nothing.
                        self._notify(self._feedback.drop(key.name, time.time()))
                    elif pod.ready:
                        # The error's repr would show the request's token.
                        cause = str(error) or type(error).__name__
                        log.warning("no feedback from %s: %s", key.name, cause)
                except Exception:
                    log.exception("cannot read the feedback from %s", key.name)
                    await asyncio.sleep(1)
                await asyncio.sleep(0.25)
                self._notify(self._feedback.sweep(time.time()))  # No gateway may be talking.

    async def _read(self, session: aiohttp.ClientSession, name: str, address: str) -> None:
        url = f"http://{address}:{names.METRICS_PORT}/feedback?version=2"
        headers = {"Authorization": feedback_authorization(self._runner_client.signing_key, name)}
        async with session.get(url, headers=headers, raise_for_status=True) as response:
            whole = True  # The first line covers every skill, and later ones only what changed.
            while line := await response.content.readuntil(max_size=2**26):
                message, now = json.loads(line), time.time()
                if isinstance(message, list):  # An earlier release's gateway has only version 1.
                    message = BriefMessage(reports=message, calls={})
                self._notify(self._feedback.receive(name, message["reports"], now, whole=whole))
                self._notify(self._feedback.receive_calls(name, message["calls"], now))
                whole = False
