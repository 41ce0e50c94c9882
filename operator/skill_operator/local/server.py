"""Serves skills on this computer: it connects the driver, the pipeline and the runners' port."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from skill_operator.api.oidc import Oidc
from skill_operator.api.platform import RunLimits
from skill_operator.api.skill import SkillStatus
from skill_operator.calls.audit import Audit, audit_connection, retire_series
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.gateway.http.failed_calls import FailedCalls
from skill_operator.gateway.models import ModelRelay
from skill_operator.gateway.nested import NestedFront
from skill_operator.local.access import OWNER, LocalUser
from skill_operator.local.driver import LocalDriver
from skill_operator.local.folder_watcher import FolderWatcher
from skill_operator.local.models import EVERY_MODEL
from skill_operator.local.mounts import Mounts
from skill_operator.local.records import RecordFiles
from skill_operator.local.runs.reconciler import LocalRunReconciler
from skill_operator.local.runs.store import LocalRunStore
from skill_operator.local.storage import local_workspaces, serving_runners
from skill_operator.models.record import retire_model_series

if TYPE_CHECKING:
    from skill_operator.gateway.oidc.people import People


@dataclass(frozen=True)
class LocalServer:
    pipeline: Pipeline
    driver: LocalDriver
    runs: LocalRunReconciler
    failed_calls: FailedCalls
    people: "People | None"


@contextlib.asynccontextmanager
async def local_server(
    runner_client: RunnerClient,
    driver: LocalDriver,
    mounts: Mounts,
    audit: Audit,
    token: str | None = None,
    oidc: Oidc | None = None,
) -> AsyncIterator[LocalServer]:
    """Runs the skills that the driver is given, and stops all their runners afterwards."""
    run_store, workspaces = LocalRunStore(RunLimits()), local_workspaces()
    failed_calls = FailedCalls(driver.routes, OWNER)
    audit = failed_calls.recording(audit)
    owner, people = LocalUser(token), None
    if oidc:
        from skill_operator.gateway.oidc.people import People  # PyJWT is slow to import.

        people = People(oidc, owner, is_for_others=lambda _: bool(token))
    pipeline = Pipeline(
        driver.routes, people or owner, runner_client, audit, RateLimiter(), run_store, workspaces
    )
    runs = LocalRunReconciler(run_store, driver, runner_client, pipeline.meter, audit)
    models = ModelRelay(mounts.models.endpoints, mounts.models.key_of, audit)
    nested = NestedFront(pipeline, runner_client, models, lambda _: EVERY_MODEL)
    async with (
        contextlib.aclosing(models),
        serving_runners(workspaces, pipeline.transfers, runner_client, nested.routes()),
        asyncio.TaskGroup() as group,
    ):
        loops = driver.run(pipeline.meter), runs.run(), workspaces.expire_forever()
        retiring = retire_series(driver.routes), retire_model_series(driver.routes.get)
        tasks = [group.create_task(loop) for loop in (*loops, *retiring)]
        tasks += [group.create_task(people.run())] if people else []
        try:
            yield LocalServer(pipeline, driver, runs, failed_calls, people)
        finally:
            await runs.undo_workflows()
        for task in tasks:
            task.cancel()


@contextlib.asynccontextmanager
async def serve_folder(
    root: Path,
    mounts: Mounts,
    *,
    on_status: Callable[[str, SkillStatus], object],
    audit: Audit,
    token: str | None = None,
    oidc: Oidc | None = None,
) -> AsyncIterator[LocalServer]:
    """Yields once every skill in the folder serves or is known not to, and follows its edits."""
    runner_client = RunnerClient(os.urandom(32))
    mounts = replace(mounts, on_connection=partial(audit_connection, audit=audit))
    driver = LocalDriver(runner_client, mounts, RecordFiles(root), on_status)
    watcher = FolderWatcher(root, driver, mounts)
    async with (
        contextlib.aclosing(runner_client),
        local_server(runner_client, driver, mounts, audit, token, oidc) as server,
        asyncio.TaskGroup() as group,
    ):
        watching = group.create_task(watcher.run())
        await watcher.scanned.wait()
        driver.expire_orphaned_records()
        await driver.wait_until_settled()
        yield server
        watching.cancel()
