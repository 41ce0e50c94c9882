"""Writes and deletes SkillRuns. A write fails if the run has changed, so no phase is undone."""

import asyncio
import contextlib
import time
from collections.abc import Iterable

from skill_operator.api.run import MAX_STORED_TWICE, RESULT_FIELDS, SkillRunStatus, compact_json
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.controller.runs.result_encoding import MAX_OBJECT, encodings_of
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RUN, Object
from skill_operator.kube.store import Store
from skill_operator.runs.status import dropped_result_error, final_status, result_too_large


class RunWriter:
    def __init__(self, client: KubeClient, runs: Store[CachedRun]) -> None:
        self._client = client
        self._runs = runs
        self._large_result_lock = asyncio.Lock()

    async def write(self, run: CachedRun, status: SkillRunStatus) -> None:
        patch = [{"op": "add", "path": "/status", "value": status.to_json()}]
        self._runs.put(await self._client.patch_if_unchanged(RUN, run.metadata, patch, status=True))

    async def write_final(
        self, run: CachedRun, status: SkillRunStatus, reply: Reply
    ) -> SkillRunStatus:
        """Stores a final status with the reply's output, and returns the status that was stored.

        If the API server refuses the output, the run still ends, with an error that says so.
        """
        # A parsed result can take thirty times its size, so large ones are stored one at a time.
        is_large = len(reply.text) > MAX_STORED_TWICE
        async with self._large_result_lock if is_large else contextlib.nullcontext():
            encodings = [{}] if status.error else _encodings(run, status, reply.text)
            failure = await self._write_first_accepted(run, status, encodings)
        if failure:
            status = final_status(run.status, Reply(reply.seconds, failure=failure), time.time())
            await self.write(run, status)
        return status

    async def drop_result(self, run: CachedRun) -> None:
        status = dict.fromkeys(RESULT_FIELDS) | {"error": dropped_result_error().to_json()}
        patch = {"status": status}
        self._runs.put(await self._client.patch_if_unchanged(RUN, run.metadata, patch, status=True))

    async def delete(self, run: CachedRun) -> None:
        await self._client.delete(RUN, run.metadata)
        self._runs.remove(run.metadata)

    async def _write_first_accepted(
        self, run: CachedRun, status: SkillRunStatus, encodings: Iterable[Object]
    ) -> Failure | None:
        """Writes the first encoding that the API server takes, or returns why it took none."""
        failure = result_too_large()
        for encoding in encodings:
            try:
                await self.write(run, status.model_copy(update=encoding))
                return None
            except ApiError as error:
                if error.status == 413 or "large" in str(error):
                    failure = result_too_large()
                elif error.status in (400, 422):
                    failure = Failure(ErrorKind.INVALID_OUTPUT, "it cannot be stored")
                else:
                    raise
        return failure


def _encodings(run: CachedRun, status: SkillRunStatus, output: bytes) -> Iterable[Object]:
    """Returns the encodings of the output that fit into the SkillRun beside its new status."""
    growth = len(compact_json(status.to_json())) - len(compact_json(run.status.to_json()))
    room = MAX_OBJECT - run.summary.size - growth
    # A run that an older gateway or a person made is read from `output`.
    keep_order = run.spec.origin is not None and run.spec.origin.idempotent is not None
    return encodings_of(output, room, keep_order=keep_order)
