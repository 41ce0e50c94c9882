"""The run store of a cluster: SkillRun objects, which the controller carries out."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from weakref import WeakValueDictionary

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.run_store import Run, check_repeat, request_digest
from skill_operator.gateway.cluster.run_shares import Usage, check_room
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RUN, Object, key_of
from skill_operator.kube.store import Store

_READS_AT_ONCE, _READS_PER_CALLER = 8, 2


def _run(body: Object) -> Run:
    spec, status = (
        body["spec"],
        SkillRunStatus.model_validate(body.get("status", {}), extra="ignore"),
    )
    left_out: Object = {"output": None, "output_text": None, "output_gzip": None}
    if not status.finished:
        left_out["earlier_progress"] = []  # a follower gets these from the cache
    caller = spec.get("origin", {}).get("caller")
    light = status.model_copy(update=left_out)
    return Run(key_of(body), spec["skill"], caller, light, status.result_text)


@contextlib.contextmanager
def _stored() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if "exceeded quota" in str(error):
            raise Failure(ErrorKind.QUOTA_EXCEEDED, str(error)) from error
        hint = "The run may exist. Repeat the request, with the same Idempotency-Key."
        raise Failure(
            ErrorKind.UNAVAILABLE, f"runs cannot be kept now: {error}", hint=hint
        ) from error


class ClusterRunStore:
    def __init__(self, client: KubeClient, store: Store[CachedRun], limits: RunLimits) -> None:
        self._client, self._store, self._limits = client, store, limits
        self._creating: list[Usage] = []
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)
        self._readers: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._informers: dict[ObjectKey, set[asyncio.Event]] = {}
        store.subscribe(self._changed)

    def _changed(self, run: CachedRun) -> None:
        for news in self._informers.get(run.key, ()):
            news.set()

    async def submit(self, key: ObjectKey, spec: SkillRunSpec, call: Call) -> Run:
        assert spec.origin
        idempotent = bool(spec.origin.idempotent)
        # The API server is asked, not the cache: a repeat must never hear that nothing ran.
        if idempotent and (known := await self._repeated(key, spec, call)):
            return known
        usage = Usage(
            key.namespace, spec.origin.caller, True, idempotent, len(spec.input_text or "")
        )
        check_room(usage, [*self._creating, *map(Usage.of, self._store)], self._limits)
        self._creating.append(usage)
        with _stored():
            try:
                body = RUN.new({"namespace": key.namespace, "name": key.name}, spec=spec.to_json())
                body = await self._client.create(RUN, body)
            except ApiError as error:
                if error.status == 409 and (known := await self._repeated(key, spec, call)):
                    return known
                raise
            finally:
                self._creating.remove(usage)
        self._store.put(body)
        return _run(body)

    async def read(self, key: ObjectKey, call: Call) -> Run | None:
        body = await self._get(key, call)
        return _run(body) if body else None

    async def _repeated(self, key: ObjectKey, spec: SkillRunSpec, call: Call) -> Run | None:
        if not (body := await self._get(key, call)):
            return None
        first = SkillRunSpec.model_validate(body["spec"], extra="ignore")
        check_repeat(request_digest(first) if first.origin else None, spec)
        return _run(body)

    async def _get(self, key: ObjectKey, call: Call) -> Object | None:
        """Reads take turns, since each may be 1.5 MiB, and one caller's cannot fill the line."""
        caller = call.caller.name
        async with (
            self._readers.setdefault(caller, asyncio.Semaphore(_READS_PER_CALLER)),
            self._reading,
        ):
            with _stored():
                body = await self._client.get(RUN, *key)
        if body:
            self._store.put(body)
        return body

    async def cancel(self, key: ObjectKey) -> None:
        with _stored():
            await self._client.patch(RUN, *key, {"spec": {"cancel": True}})

    async def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        news = asyncio.Event()
        self._informers.setdefault(key, set()).add(news)
        try:
            while run := self._store.get(*key):
                news.clear()
                yield run.status
                if run.status.finished:
                    return
                await news.wait()
        finally:
            self._informers[key].remove(news)
            if not self._informers[key]:
                del self._informers[key]
