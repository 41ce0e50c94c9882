"""Fetches esbuild, which compiles skills' TypeScript, once for this computer.

On a cluster it comes with the operator's image.
"""

import asyncio
import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from skill_operator.api.revision import Revision
from skill_operator.runner.languages import is_typescript

log = logging.getLogger(__name__)

VERSION = "0.28.2"
_SECONDS = 60


def _folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "skill-operator", f"esbuild-{VERSION}")


def environment() -> dict[str, str]:
    """Returns this process's variables, with the fetched esbuild on PATH if there is one."""
    if not (_folder() / "esbuild").exists():
        return dict(os.environ)
    return os.environ | {"PATH": f"{os.environ.get('PATH', os.defpath)}:{_folder()}"}


async def environment_for(revision: Revision) -> dict[str, str]:
    """Returns a runner's variables. It first fetches esbuild if the revision needs it."""
    programs = [*revision.contract.scripts, *(revision.settings.entrypoint or "").split()]
    needed = any(is_typescript(PurePosixPath(program).suffix) for program in programs)
    if needed and not shutil.which("esbuild", path=environment().get("PATH")):
        try:
            await asyncio.to_thread(_fetch)
        except (OSError, subprocess.SubprocessError):
            # npm's own output is left out, since it may hold a registry's password.
            log.warning(
                "TypeScript needs esbuild, and `npm install esbuild@%s` failed. "
                "Check that npm is installed and reaches a registry, or put esbuild on PATH.",
                VERSION,
            )
    return environment()


def _fetch() -> None:
    _folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_folder()) as name:
        command = ["npm", "install", f"esbuild@{VERSION}", f"--prefix={name}", "--include=optional"]
        command += ["--ignore-scripts", "--no-audit", "--fetch-retries=0"]
        subprocess.run(
            command, cwd=name, input=b"", capture_output=True, check=True, timeout=_SECONDS
        )
        found = next(Path(name).glob("node_modules/@esbuild/*/bin/esbuild"), None)
        if not found:
            raise subprocess.SubprocessError
        found.replace(_folder() / "esbuild")
