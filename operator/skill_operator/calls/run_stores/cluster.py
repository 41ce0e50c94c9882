"""The run store of a cluster. It keeps each run as a SkillRun, which the controller carries out."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterator
from weakref import WeakValueDictionary

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.run_stores.interface import Run, check_repeat, request_digest
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RUN, Object, key_of
from skill_operator.kube.store import Store
from skill_operator.runs.model import RunSummary
from skill_operator.runs.shares import check_room

_READS_AT_ONCE = 8
_READS_PER_CALLER = 2


class ClusterRunStore:
    def __init__(self, client: KubeClient, cache: Store[CachedRun], limits: RunLimits) -> None:
        self._client = client
        self._cache = cache
        self._limits = limits
        self._creating: list[RunSummary] = []
        """The runs that are on their way to the API server. They already count toward a share."""
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._reads_by_caller: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._followers: dict[ObjectKey, set[asyncio.Event]] = {}
        cache.subscribe(self._wake_followers)

    async def submit(self, key: ObjectKey, spec: SkillRunSpec) -> Run:
        assert spec.origin and spec.input_text
        # The API server is asked, not the cache: a repeat must never hear that nothing ran.
        if spec.origin.idempotent and (earlier := await self._earlier_run(key, spec)):
            return earlier
        size = len(spec.input_text)
        new = RunSummary.of(key, spec, SkillRunStatus(), created=time.time(), size=size)
        if not spec.is_nested:  # Its parent has been admitted, and limits how many it makes.
            check_room(new, [*self._creating, *(run.summary for run in self._cache)], self._limits)
        self._creating.append(new)
        with _api_errors_as_failures():
            try:
                body = RUN.new({"namespace": key.namespace, "name": key.name}, spec=spec.to_json())
                body = await self._client.create(RUN, body)
            except ApiError as error:
                if error.status == 409 and (earlier := await self._earlier_run(key, spec)):
                    return earlier
                raise
            finally:
                self._creating.remove(new)
        self._cache.put(body)
        return _parse_run(body)

    async def read(self, key: ObjectKey, reader: str) -> Run | None:
        body = await self._get(key, reader)
        return _parse_run(body) if body else None

    async def cancel(self, key: ObjectKey) -> None:
        with _api_errors_as_failures():
            await self._client.patch(RUN, *key, {"spec": {"cancel": True}})

    async def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        changed = asyncio.Event()
        self._followers.setdefault(key, set()).add(changed)
        try:
            while run := self._cache.get(*key):
                changed.clear()
                yield run.status
                if run.status.finished:
                    return
                await changed.wait()
        finally:
            self._followers[key].remove(changed)
            if not self._followers[key]:
                del self._followers[key]

    def _wake_followers(self, run: CachedRun) -> None:
        for changed in self._followers.get(run.key, ()):
            changed.set()

    async def _earlier_run(self, key: ObjectKey, spec: SkillRunSpec) -> Run | None:
        """Returns the run that has this key. Raises `conflict` if it had another input."""
        assert spec.origin
        body = await self._get(key, spec.origin.caller)
        if not body:
            return None
        first = SkillRunSpec.model_validate(body["spec"], extra="ignore")
        check_repeat(request_digest(first) if first.origin else None, spec)
        return _parse_run(body)

    async def _get(self, key: ObjectKey, reader: str) -> Object | None:
        """Fetches a SkillRun. Each may be 1.5 MiB, so reads take turns, and so do their callers."""
        own_reads = self._reads_by_caller.setdefault(reader, asyncio.Semaphore(_READS_PER_CALLER))
        async with own_reads, self._reads:
            with _api_errors_as_failures():
                body = await self._client.get(RUN, *key)
        if body:
            self._cache.put(body)
        return body


def _parse_run(body: Object) -> Run:
    spec = body["spec"]
    status = SkillRunStatus.model_validate(body.get("status", {}), extra="ignore")
    left_out: Object = {"output": None, "output_text": None, "output_gzip": None}
    if not status.finished:
        # `follow` gives these from the cache, which keeps them until the run has finished.
        left_out["earlier_progress"] = []
    origin = spec.get("origin", {})
    caller = None if origin.get("nesting", {}).get("ancestors") else origin.get("caller")
    small_status = status.model_copy(update=left_out)
    return Run(key_of(body), spec["skill"], caller, small_status, status.result_text)


@contextlib.contextmanager
def _api_errors_as_failures() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if "exceeded quota" in str(error):
            raise Failure(ErrorKind.QUOTA_EXCEEDED, str(error)) from error
        message = f"runs cannot be kept now: {error}"
        hint = "The run may exist. Repeat the request, with the same Idempotency-Key."
        raise Failure(ErrorKind.UNAVAILABLE, message, hint=hint) from error
