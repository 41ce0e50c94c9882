"""The run store of a cluster: SkillRun objects, which the controller carries out."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator

from skill_operator.api.names import Key
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.runs import Run
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import RUN, Object, key_of
from skill_operator.kube.store import Store


def _run(body: Object) -> Run:
    spec = SkillRunSpec.model_validate(body["spec"], extra="ignore")
    return Run(
        key_of(body), spec, SkillRunStatus.model_validate(body.get("status", {}), extra="ignore")
    )


@contextlib.contextmanager
def _stored() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if "exceeded quota" in str(error):
            raise Failure("quota_exceeded", str(error)) from error
        hint = "The run may exist. Repeat the request, with the same Idempotency-Key."
        raise Failure("unavailable", f"runs cannot be kept now: {error}", hint=hint) from error


class SkillRuns:
    def __init__(self, client: Client, store: Store, max_queued: int) -> None:
        self._client, self._store, self._max_queued = client, store, max_queued
        self._creating: Counter[str] = Counter()
        self._followers: dict[Key, set[asyncio.Event]] = {}
        store.listeners.append(self._changed)

    def _changed(self, body: Object) -> None:
        for news in self._followers.get(key_of(body), ()):
            news.set()

    async def submit(self, key: Key, spec: SkillRunSpec, call: Call) -> Run:
        namespace = key[0]
        if self._store.get(*key) and (known := await self.read(key)):
            return known
        waiting = self._creating[namespace] + sum(
            key_of(run)[0] == namespace and run["status"].phase in ("Pending", "Queued")
            for run in self._store
        )
        if waiting >= self._max_queued:
            raise Failure("overloaded", f"{waiting} runs are queued in {namespace}", retry_after=5)
        self._creating[namespace] += 1
        with _stored():
            try:
                body = RUN.new({"namespace": namespace, "name": key[1]}, spec=spec.to_json())
                body = await self._client.create(RUN, body)
            except ApiError as error:
                if error.status != 409:
                    raise
                body = await self._client.request("GET", RUN.path(*key))
            finally:
                self._creating[namespace] -= 1
        self._store.put(body)
        return _run(body)

    async def read(self, key: Key) -> Run | None:
        with _stored():
            body = await self._client.get(RUN, *key)
        if body:
            self._store.put(body)
        return _run(body) if body else None

    async def cancel(self, key: Key) -> None:
        with _stored():
            await self._client.patch(RUN, *key, {"spec": {"cancel": True}})

    async def follow(self, key: Key) -> AsyncIterator[SkillRunStatus]:
        news = asyncio.Event()
        self._followers.setdefault(key, set()).add(news)
        try:
            while run := self._store.get(*key):
                news.clear()
                yield run["status"]
                if run["status"].finished:
                    return
                await news.wait()
        finally:
            self._followers[key].remove(news)
            if not self._followers[key]:
                del self._followers[key]
