"""Resolves a revision's packages once, so that all its pods get the same files."""

import asyncio
import logging
import os
import platform as host
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from skill_operator.api import names
from skill_operator.api.lock import ARCHITECTURES, Lock, npm_key
from skill_operator.api.platform import Platform
from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.resources.runtime import ARCHITECTURE_LABEL, custom_image
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import REVISION
from skill_operator.kube.store import Store
from skill_operator.packages.downloads import relayed
from skill_operator.packages.index import resolver_variables
from skill_operator.packages.npm import Npm
from skill_operator.packages.plan import MAX_PLAN, plan_variables
from skill_operator.packages.programs import IndexUnreachable, InstallFailed, failed_install
from skill_operator.packages.pypi import TargetPython, Uv
from skill_operator.packages.resolver import inputs_hash, resolve
from skill_operator.rollout.state import Reason

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
_TOO_MANY = "they need too many packages; build an image with them instead"
_OLDEST_PYTHON = 10
_LATER_PYTHONS = 2
_GLIBCS = (17, 28, *range(31, 41))
"""The minor versions of glibc that uv can resolve for."""


def pod_environments(revision: Revision, platform: Platform) -> list[list[TargetPython]]:
    """Lists the environments that the revision's pods may have, the most likely first."""
    selected = platform.skill_pods.node_selector.get(ARCHITECTURE_LABEL)
    if selected and selected in ARCHITECTURES:
        architectures = [selected]
    else:
        architectures = sorted(
            ARCHITECTURES, key=lambda name: ARCHITECTURES[name] != host.machine()
        )
    own = sys.version_info.minor
    glibcs: tuple[int, ...]
    if custom_image(revision, platform):
        # Nothing is known of that image. Wheels for glibc 2.28 fit all that are still supported.
        others = range(_OLDEST_PYTHON, own + _LATER_PYTHONS + 1)
        minors, glibcs = list(dict.fromkeys([own, *others])), (28, _GLIBCS[-1])
    else:
        # The pods run the controller's own image.
        glibc = int((os.confstr("CS_GNU_LIBC_VERSION") or "").split(".")[1])
        minors, glibcs = [own], (max(minor for minor in _GLIBCS if minor <= glibc),)
    return [
        [TargetPython(f"3.{minor}", name, glibcs) for name in architectures] for minor in minors
    ]


def within_limit(revision: Revision, lock: Lock) -> Lock:
    """Leaves out the npm packages, and then the other optional ones, until a pod can take it."""
    optional = [*revision.packages.python, *revision.inferred]
    without_npm = lock.model_copy(
        update={
            "npm": None,
            "failures": dict.fromkeys(map(npm_key, revision.packages.npm), _TOO_MANY)
            | lock.failures,
        }
    )
    only_required = without_npm.model_copy(
        update={
            "packages": [package for package in lock.packages if package.layer == "required"],
            "failures": dict.fromkeys(optional, _TOO_MANY) | without_npm.failures,
        }
    )
    for candidate in (lock, without_npm, only_required):
        [plan] = plan_variables(revision, relayed(candidate, b"any key", "any")).values()
        if len(plan) <= MAX_PLAN:
            return candidate
    raise InstallFailed(_TOO_MANY)


class _Failed(NamedTuple):
    at: float
    reason: Reason


class _Outage(NamedTuple):
    """The last time that the index or the npm registry did not answer."""

    at: float = 0
    error: IndexUnreachable | None = None


class LockResolver:
    """Resolves locks in the background, and stores each in an annotation of its SkillRevision."""

    def __init__(
        self,
        client: KubeClient,
        store: Store[CachedObject],
        platform: Platform,
        changed: Callable[[ObjectKey], object],
    ) -> None:
        self._client, self._store, self._platform = client, store, platform
        self._changed = changed
        self._slots = asyncio.Semaphore(2)
        self._npm_slot = asyncio.Semaphore(1)  # Two at once could take all of the memory.
        self._resolving: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, _Failed] = {}
        self._outages: dict[type[Uv | Npm], _Outage] = {Uv: _Outage(), Npm: _Outage()}
        store.subscribe(self._forget)

    def _forget(self, revision: CachedObject) -> None:
        self._failures.pop(revision.uid, None)

    def failure(self, revision: Revision) -> Reason | None:
        failed = self._failures.get(revision.uid)
        return failed.reason if failed else None

    def start(self, revision: Revision) -> None:
        """Starts to resolve. A failure is tried again a minute later, as the index may be down."""
        failed = self._failures.get(revision.uid)
        failed_lately = failed and time.monotonic() - failed.at < _RETRY_SECONDS
        if revision.uid not in self._resolving and not failed_lately:
            self._resolving[revision.uid] = asyncio.create_task(self._lock(revision))

    async def _lock(self, revision: Revision) -> None:
        try:
            lock = await self._resolve(revision)
            patch = {"metadata": {"annotations": {names.LOCK_ANNOTATION: lock.pack()}}}
            self._store.put(
                await self._client.patch(REVISION, revision.namespace, revision.name, patch)
            )
        except Exception as error:
            if not isinstance(error, InstallFailed | ApiError | OSError):
                log.exception("cannot lock the requirements of %s", revision.name)
            self._failures[revision.uid] = _Failed(
                time.monotonic(), failed_install(revision, error)
            )
        finally:
            del self._resolving[revision.uid]
            self._changed(ObjectKey(revision.namespace, revision.skill))

    async def _resolve(self, revision: Revision) -> Lock:
        queued, environments = time.monotonic(), pod_environments(revision, self._platform)
        async with self._npm_slot if revision.packages.npm else self._slots:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                variables = resolver_variables(self._platform, folder)
                uv, npm = Uv(folder, variables), Npm(folder, variables)
                # Those that queued behind an outage do not each wait for it again.
                for client in (uv, npm):
                    if (outage := self._outages[type(client)]).at > queued:
                        client.unreachable = outage.error
                lock = await resolve(revision, environments, uv, npm)
        for client in (uv, npm):
            if client.unreachable not in (None, self._outages[type(client)].error):
                self._outages[type(client)] = _Outage(time.monotonic(), client.unreachable)
        if lock.failures:
            lock = self._better_lock(revision, inputs_hash(revision, environments), lock)
        return within_limit(revision, lock)

    def _better_lock(self, revision: Revision, inputs: str, lock: Lock) -> Lock:
        """Prefers an earlier revision's lock, so that an edit during an outage loses no package."""
        for cached in self._store.of(ObjectKey(revision.namespace, revision.skill)):
            other = Lock.unpack(cached.annotation(names.LOCK_ANNOTATION))
            if other and other.inputs == inputs and other.failures.keys() < lock.failures.keys():
                lock = other
        return lock
