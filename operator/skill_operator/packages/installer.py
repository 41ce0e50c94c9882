"""Runs `uv pip`, for the controller and for `serve`. No package's own code ever runs here."""

import asyncio
import os
import re
import sys
import tempfile

from uv import find_uv_bin

from skill_operator.api.revision import Revision
from skill_operator.rollout.model import Reason, because

_SECONDS = 600


class InstallFailed(Exception):
    """Holds the resolver's own words."""


def failed_install(revision: Revision, error: Exception) -> Reason:
    where = f"{revision.contract.document}:1"
    return because("InstallFailed", f"{where}: cannot install its requirements: {error}")


async def run_uv(arguments: list[str], requirements: list[str], variables: dict[str, str]) -> str:
    """The last of `arguments` is followed by the name of a file with the requirements."""
    process = await asyncio.create_subprocess_exec(
        *(find_uv_bin(), "pip", arguments[0], "--only-binary=:all:", f"--python={sys.executable}"),
        *("--no-python-downloads", "--color=never", *arguments[1:], "-"),
        # Away from whichever project the user is in, whose settings uv would take.
        cwd=tempfile.gettempdir(),
        env=os.environ | variables,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(_SECONDS):
            output, said = await process.communicate("\n".join(requirements).encode())
    except TimeoutError:
        raise InstallFailed(f"uv took over {_SECONDS} s") from None
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        text = re.sub(r"://[^/\s]*@", "://", said.decode(errors="replace"))
        raise InstallFailed(" ".join(text.split()))
    return output.decode()
