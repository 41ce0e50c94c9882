"""Finds the scripts that an edit has broken, with the interpreters of the revision's own runner."""

import base64
import json
from collections.abc import Awaitable, Callable
from typing import Any

from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.contract import layout
from skill_operator.contract.definition import Files

ReadFiles = Callable[[str], Awaitable[Files | None]]
"""Gives the files of the skill's revision with this name, or None if that revision is gone."""

_MOST_ERRORS = 10
_LARGEST_FILE = 5 * 2**20
"""A larger one would not fit in a request to a runner."""


async def new_syntax_errors(
    runner_client: RunnerClient, runner: Runner, read_files: ReadFiles, stable: str
) -> list[dict[str, Any]]:
    """Leaves out files that do not parse in `stable` either, so that the skill can be edited."""

    async def parse(**request: str) -> list[dict[str, Any]]:
        return list(
            (await runner_client.ask(runner, "parse", json.dumps(request).encode()))["problems"]
        )

    errors: list[dict[str, Any]] = []
    for path, before in (await _changed(runner, read_files, stable)).items():
        found = await parse(file=path)
        if found and before and await parse(file=path, base64=base64.b64encode(before).decode()):
            continue
        errors += found
        if len(errors) >= _MOST_ERRORS:
            break
    return errors


async def _changed(runner: Runner, read_files: ReadFiles, stable: str) -> dict[str, bytes]:
    """What each changed file of code held in `stable`. That is empty for a new file."""
    new, old = await read_files(runner.revision.name), await read_files(stable)
    if new is None or old is None:
        return {}
    return {
        path: before
        for path in layout.code(new)
        if new[path] != (before := old.get(path, b"")) and len(before) <= _LARGEST_FILE
        if path != runner.revision.settings.entrypoint  # the runner has checked that one
    }
