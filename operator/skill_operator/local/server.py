"""Serves a folder of skills: it connects the folder's watcher, the driver and the pipeline."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.audit import Audit
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.local.access import LocalUser
from skill_operator.local.driver import LocalDriver
from skill_operator.local.folder_watcher import FolderWatcher
from skill_operator.local.mounts import Mounts
from skill_operator.local.records import RecordFiles
from skill_operator.local.runs.store import LocalRunStore


@dataclass(frozen=True)
class LocalServer:
    pipeline: Pipeline
    driver: LocalDriver


@contextlib.asynccontextmanager
async def serve_folder(
    root: Path,
    mounts: Mounts,
    *,
    on_status: Callable[[str, SkillStatus], object],
    audit: Audit,
    token: str | None = None,
) -> AsyncIterator[LocalServer]:
    """Yields once every skill serves or is known not to, and stops all runners afterwards."""
    runner_client = RunnerClient(os.urandom(32))
    driver = LocalDriver(runner_client, mounts, RecordFiles(root), on_status)

    async def carry_out(call: Call, skill: ObjectKey) -> Reply:
        return await pipeline.execute(call, await pipeline.authorise(call, skill))

    runs = LocalRunStore(carry_out)
    pipeline: Pipeline = Pipeline(
        driver.routes, LocalUser(token), runner_client, audit, RateLimiter(), runs
    )
    watcher = FolderWatcher(root, driver, mounts.load)
    async with contextlib.aclosing(runner_client), asyncio.TaskGroup() as group:
        tasks = [group.create_task(driver.run(pipeline.meter)), group.create_task(watcher.run())]
        await watcher.scanned.wait()
        driver.expire_orphaned_records()
        await driver.wait_until_settled()
        yield LocalServer(pipeline, driver)
        for task in tasks:
            task.cancel()
