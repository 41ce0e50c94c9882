"""Runs uv, npm and the installer, for the controller and for `serve`."""

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import Mapping
from pathlib import Path

from skill_operator.api.revision import Revision
from skill_operator.rollout.state import Reason, because

_UNREACHABLE = re.compile(
    r"client error \(Connect\)|operation timed out"
    r"|code E(CONNREFUSED|CONNECTIONTIMEOUT|NOTFOUND|AI_AGAIN|TIMEDOUT|NETUNREACH|HOSTUNREACH)"
)


class InstallFailed(Exception):
    """Raised when packages cannot be locked or installed. The message is mostly uv's or npm's."""


class NoSolution(InstallFailed):
    """Raised when the index answered, but has no wheels that meet the requirements."""


class IndexUnreachable(InstallFailed):
    """Raised when the index does not answer, so that asking for less would not help."""


def failed_install(revision: Revision, error: Exception) -> Reason:
    where = f"{revision.contract.document}:1"
    return because("InstallFailed", f"{where}: cannot install its requirements: {error}")


async def run_program(
    command: list[str], folder: Path, variables: Mapping[str, str], seconds: float
) -> str:
    """Runs a program in a folder and returns what it prints, or raises InstallFailed."""
    name = Path(command[0]).name
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            cwd=folder,
            env={**os.environ, **variables},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except FileNotFoundError:
        raise InstallFailed(f"{name} is not installed") from None
    try:
        async with asyncio.timeout(seconds):
            stdout, stderr = await process.communicate()
    except TimeoutError:
        raise IndexUnreachable(f"{name} took over {seconds:.0f} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        raise _failure(stderr.decode(errors="replace") or f"{name} ended with no message")
    return stdout.decode()


def _failure(stderr: str) -> InstallFailed:
    # An index URL in the message may hold a password.
    text = " ".join(re.sub(r"://[^/\s]*@", "://", stderr).replace("npm error", "").split())
    if _UNREACHABLE.search(text):
        return IndexUnreachable(text)
    return NoSolution(text) if "No solution found" in text else InstallFailed(text)
