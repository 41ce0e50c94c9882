"""Serves a folder of skills: it connects the folder's watcher, the driver and the pipeline."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from skill_operator.api.platform import RunLimits
from skill_operator.api.skill import SkillStatus
from skill_operator.calls.audit import Audit, audit_connection
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.local.access import LocalUser
from skill_operator.local.driver import LocalDriver
from skill_operator.local.folder_watcher import FolderWatcher
from skill_operator.local.mounts import Mounts
from skill_operator.local.records import RecordFiles
from skill_operator.local.runs.reconciler import LocalRunReconciler
from skill_operator.local.runs.store import LocalRunStore
from skill_operator.local.storage import local_workspaces, serving_runners


@dataclass(frozen=True)
class LocalServer:
    pipeline: Pipeline
    driver: LocalDriver
    runs: LocalRunReconciler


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
    mounts = replace(mounts, on_connection=partial(audit_connection, audit=audit))
    driver = LocalDriver(runner_client, mounts, RecordFiles(root), on_status)
    run_store = LocalRunStore(RunLimits())
    workspaces = local_workspaces()
    pipeline = Pipeline(
        driver.routes, LocalUser(token), runner_client, audit, RateLimiter(), run_store, workspaces
    )
    runs = LocalRunReconciler(run_store, driver, runner_client, pipeline.meter, audit)
    watcher = FolderWatcher(root, driver, mounts)
    async with (
        contextlib.aclosing(runner_client),
        serving_runners(workspaces, pipeline.transfers, runner_client),
        asyncio.TaskGroup() as group,
    ):
        loops = driver.run(pipeline.meter), runs.run(), watcher.run(), workspaces.expire_forever()
        tasks = [group.create_task(loop) for loop in loops]
        await watcher.scanned.wait()
        driver.expire_orphaned_records()
        await driver.wait_until_settled()
        yield LocalServer(pipeline, driver, runs)
        for task in tasks:
            task.cancel()
