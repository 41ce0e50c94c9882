"""Finds the scripts that an edit has broken, with the interpreters of the revision's own runner."""

from collections.abc import Awaitable, Callable

from skill_operator.calls.runner_client import Runner, RunnerClient
from skill_operator.calls.runner_replies import RunnerProblem
from skill_operator.contract import layout
from skill_operator.contract.definition import Files

ReadFiles = Callable[[str], Awaitable[Files | None]]
"""Gives the files of the skill's revision with this name, or None if that revision is gone."""

_MOST_ERRORS = 10
_LARGEST_FILE = 5 * 2**20
"""A larger file would not fit in a request to a runner."""


async def new_syntax_errors(
    runner_client: RunnerClient, runner: Runner, read_files: ReadFiles, stable: str
) -> list[RunnerProblem]:
    """Returns the syntax errors in the files that differ from the stable revision's.

    It leaves out files that do not parse in `stable` either, so that the skill can be edited.
    """
    errors: list[RunnerProblem] = []
    for path, before in (await _changed_code(runner, read_files, stable)).items():
        found = await runner_client.parse(runner, path)
        if found and before and await runner_client.parse(runner, path, before):
            continue
        errors += found
        if len(errors) >= _MOST_ERRORS:
            break
    return errors


async def _changed_code(runner: Runner, read_files: ReadFiles, stable: str) -> dict[str, bytes]:
    """Returns what each changed file of code held in `stable`, which is empty for a new file."""
    new, old = await read_files(runner.revision.name), await read_files(stable)
    if new is None or old is None:
        return {}
    changed = {}
    for path in layout.code(new):
        if path == runner.revision.settings.entrypoint:
            continue  # The runner checked that file when it started.
        before = old.get(path, b"")
        if new[path] != before and len(before) <= _LARGEST_FILE:
            changed[path] = before
    return changed
