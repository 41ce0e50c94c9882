"""Runs each call in a newly executed process. This works for any program."""

from pathlib import Path

from ..sandbox.workspace import TEMP
from .context import LaunchContext
from .launcher import Invocation, Launcher


class SpawnLauncher(Launcher):
    def __init__(self, context: LaunchContext, command: list[str]) -> None:
        self._context, self._command = context, command

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        context = self._context
        with context.workspaces.fresh() as workspace:
            # The workspace itself is HOME and TMPDIR, and so it starts out empty.
            variables = context.environment.per_call(workspace, invocation.variables)
            process = context.spawn(self._command, workspace, invocation.secrets | variables)
            return context.run_to_end(process, invocation, stdin)


def run_script(
    context: LaunchContext,
    invocation: Invocation,
    command: list[str],
    stdin: bytes,
    workspace: Path,
    sent_files: bool,
) -> int:
    """Runs a script in a workspace that the call has filled, and returns its exit status.

    Each such call has a command line of its own, so a script is always spawned.
    """
    (workspace / TEMP).mkdir()
    variables = context.environment.per_call(workspace / TEMP, invocation.variables)
    process = context.spawn(
        command, workspace, invocation.secrets | variables, sent_files=sent_files
    )
    return context.run_to_end(process, invocation, stdin)
