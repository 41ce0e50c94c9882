"""Runs `uv pip`, for the controller and for `serve`. No package's own code ever runs here."""

import asyncio
import os
import re
import sys
import tempfile

from uv import find_uv_bin

from skill_operator.api.revision import Revision
from skill_operator.rollout.state import Reason, because

_TIMEOUT_SECONDS = 600


class InstallFailed(Exception):
    """Raised when uv fails. The message is uv's own."""


def failed_install(revision: Revision, error: Exception) -> Reason:
    where = f"{revision.contract.document}:1"
    return because("InstallFailed", f"{where}: cannot install its requirements: {error}")


async def run_uv(arguments: list[str], requirements: list[str], variables: dict[str, str]) -> str:
    """Runs `uv pip` with the requirements on its stdin, and returns what it prints.

    `arguments` begin with the subcommand, and the file name `-` is added after the last of them.
    """
    subcommand, *options = arguments
    command = [
        find_uv_bin(),
        "pip",
        subcommand,
        "--only-binary=:all:",
        f"--python={sys.executable}",
    ]
    command += ["--no-python-downloads", "--color=never", *options, "-"]
    process = await asyncio.create_subprocess_exec(
        *command,
        # In the user's current folder, uv would take the settings of whichever project is there.
        cwd=tempfile.gettempdir(),
        env=os.environ | variables,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            stdout, stderr = await process.communicate("\n".join(requirements).encode())
    except TimeoutError:
        raise InstallFailed(f"uv took over {_TIMEOUT_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        # An index URL in the message may hold a password.
        text = re.sub(r"://[^/\s]*@", "://", stderr.decode(errors="replace"))
        raise InstallFailed(" ".join(text.split()))
    return stdout.decode()
