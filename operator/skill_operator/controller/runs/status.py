"""Writes a SkillRun's status. A write fails if the run has changed, so no phase is ever undone."""

import asyncio
import contextlib
import time

from skill_operator.api.run import MAX_STORED_TWICE, RESULT_FIELDS, SkillRunStatus, compact_json
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.controller.runs.result_encoding import MAX_OBJECT, encodings_of
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RUN
from skill_operator.kube.store import Store
from skill_operator.runs.status import dropped_result_error, final_status, result_too_large


class RunWriter:
    def __init__(self, client: KubeClient, runs: Store[CachedRun]) -> None:
        self._client, self._runs = client, runs
        self._large_result = asyncio.Lock()

    async def update(self, run: CachedRun, **changes: object) -> None:
        if (status := run.status.model_copy(update=changes)) != run.status:
            await self.write(run, status)

    async def conclude(
        self, run: CachedRun, status: SkillRunStatus, reply: Reply
    ) -> SkillRunStatus:
        """A result that the API server refuses must still end the run."""
        final = final_status(status, reply, time.time())
        # A parsed result can take thirty times its size, so large ones are stored in turn.
        async with (
            self._large_result if len(reply.text) > MAX_STORED_TWICE else contextlib.nullcontext()
        ):
            failure = await self._store(run, final, reply.text)
        if failure:
            final = final_status(run.status, Reply(reply.seconds, failure=failure), time.time())
            await self.write(run, final)
        return final

    async def _store(self, run: CachedRun, final: SkillRunStatus, text: bytes) -> Failure | None:
        """Writes the first form that the API server takes, or returns why it took none."""
        grown = len(compact_json(final.to_json())) - len(compact_json(run.status.to_json()))
        # A run that an older gateway or a person made is read from `output`.
        keep_order = run.spec.origin is not None and run.spec.origin.idempotent is not None
        room, failure = MAX_OBJECT - run.size - grown, result_too_large()
        for form in [{}] if final.error else encodings_of(text, room, keep_order=keep_order):
            try:
                await self.write(run, final.model_copy(update=form))
            except ApiError as error:
                large = error.status == 413 or "large" in str(error)
                if not large and error.status not in (400, 422):
                    raise
                failure = (
                    result_too_large()
                    if large
                    else Failure(ErrorKind.INVALID_OUTPUT, "it cannot be stored")
                )
            else:
                return None
        return failure

    async def drop_result(self, run: CachedRun) -> None:
        patch = {
            "status": dict.fromkeys(RESULT_FIELDS) | {"error": dropped_result_error().to_json()},
        }
        self._runs.put(await self._client.patch_if_unchanged(RUN, run.metadata, patch, status=True))

    async def write(self, run: CachedRun, status: SkillRunStatus) -> None:
        patch = [
            {"op": "add", "path": "/status", "value": status.to_json()},
        ]
        self._runs.put(await self._client.patch_if_unchanged(RUN, run.metadata, patch, status=True))
