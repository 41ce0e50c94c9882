"""Resolves a revision's Python requirements once, so that all its pods get the same wheels."""

import asyncio
import base64
import logging
import re
import sys
import tempfile
import time
import tomllib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tomli_w

from skill_operator.api import names
from skill_operator.api.platform import PackageIndex
from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.kube.cached.metadata import CachedObject
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import REVISION
from skill_operator.kube.store import Store
from skill_operator.packages.index import CA_FILE, credentials
from skill_operator.packages.installer import InstallFailed, failed_install, run_uv
from skill_operator.rollout.state import Reason

log = logging.getLogger(__name__)

_RETRY_SECONDS = 60
_MAX_LOCK = 65_000
"""A lock must fit one environment variable, even after its URLs are pointed at the relay."""
_SYSTEM_CAS = Path("/etc/ssl/certs/ca-certificates.crt")
_OLDEST_PYTHON = "3.10"
_SYSTEMS = r"(any|[\w.]*linux[\w.]*_(x86_64|aarch64))"


def _for_pods(pylock: str, python: str) -> str:
    """Drops the wheels that no pod can use. `python` is a pattern for the digits of its version."""
    usable = re.compile(rf"-(none|abi3|cp{python})-(?!musl){_SYSTEMS}\.whl$")
    packages = []
    for package in tomllib.loads(pylock).get("packages", []):
        wheels = [
            {"url": wheel["url"], "hashes": wheel["hashes"]}
            for wheel in package.get("wheels", [])
            if usable.search(wheel["url"])
        ]
        if not wheels and "marker" in package:  # The package is for another system.
            continue
        kept = {name: package[name] for name in ("name", "version", "marker") if name in package}
        if wheels:
            kept["wheels"] = wheels
        packages.append(kept)
    lock = {"lock-version": "1.0", "created-by": "skill-operator", "packages": packages}
    return tomli_w.dumps(lock)


async def _resolve(revision: Revision, index: PackageIndex) -> str:
    """Runs uv against the index, and returns the lock as the text of a pylock.toml."""
    variables = {"UV_DEFAULT_INDEX": f"index={index.url}"} if index.url else {}
    if login := credentials():
        username, password = login
        variables |= {"UV_INDEX_INDEX_USERNAME": username, "UV_INDEX_INDEX_PASSWORD": password}
    if index.proxy:
        variables |= {"HTTP_PROXY": index.proxy, "HTTPS_PROXY": index.proxy}
    # The Python of a skill's own image is not known, so its lock covers all that are current.
    own_version = f"{sys.version_info.major}.{sys.version_info.minor}"
    version = _OLDEST_PYTHON if revision.settings.image else own_version
    with tempfile.TemporaryDirectory() as folder:
        if CA_FILE.exists():
            trusted = Path(folder, "trusted.pem")
            trusted.write_text(CA_FILE.read_text() + "\n" + _SYSTEM_CAS.read_text())
            variables["SSL_CERT_FILE"] = str(trusted)
        pylock = await run_uv(
            ["compile", "--universal", "--format=pylock.toml", f"--python-version={version}"],
            revision.settings.dependencies.python,
            variables | {"UV_CACHE_DIR": folder, "UV_NO_CONFIG": "1"},
        )
    lock = _for_pods(pylock, r"\d+" if revision.settings.image else own_version.replace(".", ""))
    if len(lock) > _MAX_LOCK:
        raise InstallFailed("they need too many packages; build an image with them instead")
    return lock


class _Failed(NamedTuple):
    at: float
    reason: Reason


class LockResolver:
    """Resolves locks in the background, and stores each in an annotation of its SkillRevision."""

    def __init__(
        self,
        client: KubeClient,
        store: Store[CachedObject],
        index: PackageIndex,
        changed: Callable[[ObjectKey], object],
    ) -> None:
        self._client, self._store, self._index, self._changed = client, store, index, changed
        self._slots = asyncio.Semaphore(2)
        self._resolving: dict[str, asyncio.Task[None]] = {}
        self._failures: dict[str, _Failed] = {}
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
            async with self._slots:
                lock = await _resolve(revision, self._index)
            packed = base64.b64encode(zlib.compress(lock.encode())).decode()
            patch = {"metadata": {"annotations": {names.LOCK_ANNOTATION: packed}}}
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
