"""Runs a skill's proxy as a process beside its runner, in the place of a sidecar."""

import asyncio
import sys
from collections.abc import Mapping
from pathlib import Path

from skill_operator.runner.network.rules import Rules


async def keep_proxy_running(folder: Path, rules: Rules, variables: Mapping[str, str]) -> str:
    """Starts the proxy again whenever it is killed. Returns why it gave up by itself."""
    (folder / "state").mkdir(parents=True, exist_ok=True)
    for credential in rules.credentials:
        secret = folder / "secrets" / credential.secret
        secret.mkdir(parents=True, exist_ok=True)
        for key, variable in credential.variables.items():
            if variable in variables:
                (secret / key).write_text(variables[variable])
    command = [sys.executable, "-P", "-m", "skill_operator.egress", "--local"]
    command += [f"--{part}={folder / part}" for part in ("secrets", "state")]
    while True:
        process = await asyncio.create_subprocess_exec(
            *command,
            f"--network={rules.to_json()}",
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin and process.stderr
        last_line = b""
        try:
            async for line in process.stderr:
                last_line = line
        finally:
            process.stdin.close()  # It then exits, as it does if we are killed.
            status = await process.wait()
        if status > 0:
            return f"its proxy failed: {last_line.decode(errors='replace').strip()}"
