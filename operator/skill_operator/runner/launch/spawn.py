"""Runs each call in a newly executed process. This works for any program."""

import os
from pathlib import Path

from ..errors import CallError, CallErrorKind
from .context import LaunchContext
from .launcher import Invocation, Launcher

ARGUMENT_LIMIT = (128 << 10) - 1  # Linux's, for each


class SpawnLauncher(Launcher):
    def __init__(self, context: LaunchContext, command: list[str]) -> None:
        self._context, self._command = context, command

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        context, command = self._context, self._command
        if context.config.input_as_argument:
            command, stdin = [*command, _as_argument(stdin)], b""
        with context.folders(invocation) as (workspace, variables):
            variables = invocation.secrets | variables
            has_files, sockets = bool(invocation.workspace), context.sockets(invocation.traffic)
            process = context.spawn(
                command, workspace, variables, sent_files=has_files, sockets=sockets
            )
            return context.run_to_end(process, invocation, stdin)


def _as_argument(input: bytes) -> str:
    if len(input) > ARGUMENT_LIMIT:
        message = "This skill takes its input as one argument, which must be under 128 KiB."
        raise CallError(CallErrorKind.INVALID_INPUT, message, hint="Send less.")
    return os.fsdecode(input)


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
    with context.workspaces.home(workspace) as home:
        variables = invocation.secrets | context.environment.per_call(home, invocation.variables)
        sockets = context.sockets(invocation.traffic)
        process = context.spawn(
            command, workspace, variables, sent_files=sent_files, sockets=sockets
        )
        return context.run_to_end(process, invocation, stdin)
