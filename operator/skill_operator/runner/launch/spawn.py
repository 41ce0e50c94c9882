"""Runs each call in a newly executed process. This works for any program.

After a call to a Node program, the process for its next call is started ahead, in a folder of its
own. A call that gets that folder runs in that process.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from ..errors import CallError, CallErrorKind
from ..sandbox import process_tree
from ..sandbox.workspace import home_of
from .ahead import node
from .ahead.forks import has_exited
from .ahead.spares import Spare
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
        if invocation.workspace:
            return run_script(context, invocation, command, stdin, invocation.workspace, True)
        with empty_folder(context, invocation, self._command, is_home=True) as folder:
            return _run(context, invocation, command, stdin, folder, folder, context.cwd(folder))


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
    """Runs a command in a workspace that the call has filled, and returns its exit status."""
    cwd, folders = context.cwd(workspace, sent_files), context.workspaces
    with nullcontext(home_of(workspace)) if invocation.spare else folders.home(workspace) as home:
        return _run(context, invocation, command, stdin, workspace, home, cwd)


@contextmanager
def empty_folder(
    context: LaunchContext, invocation: Invocation, command: list[str], *, is_home: bool
) -> Iterator[Path]:
    """Yields the workspace for one run of a command, which may yet get further arguments.

    If a process waits in it, that is `invocation.spare` meanwhile.
    """
    secrets, key = invocation.secrets, (context.sandbox, *command)
    gated = node.gated(command, context.environment.shared, (context.config.env, secrets))
    spare = invocation.spare = context.spares.take(key) if gated else None
    try:
        if spare:
            with spare.resources:
                yield spare.workspace
        else:
            with context.workspaces.fresh() as workspace:
                yield workspace
    finally:
        invocation.spare = None
        if gated:
            start = partial(_start_spare, context, command, list(gated), secrets, is_home)
            context.spares.add_soon(key, start, context.config.slots)


def _start_spare(
    context: LaunchContext,
    command: list[str],
    gated: list[str],
    secrets: dict[str, str],
    is_home: bool,
) -> Spare:
    with ExitStack() as resources:
        workspace = home = resources.enter_context(context.workspaces.fresh())
        if not is_home:
            home = resources.enter_context(context.workspaces.home(workspace))
        variables = secrets | context.environment.per_call(home, {})
        cwd, sockets = context.cwd(workspace), context.sockets(None)
        process = resources.enter_context(context.start(gated, workspace, variables, cwd, sockets))
        return Spare(process, command, workspace, cwd, secrets, sockets, resources.pop_all())


def _run(
    context: LaunchContext,
    invocation: Invocation,
    command: list[str],
    stdin: bytes,
    workspace: Path,
    home: Path,
    cwd: Path,
) -> int:
    spare, secrets, traffic = invocation.spare, invocation.secrets, invocation.traffic
    if spare and (spare.cwd, spare.secrets) == (cwd, secrets) and not has_exited(spare.process):
        process = spare.process
        process.pid_snapshot = process_tree.snapshot_pids(process.pid)
        stdin = node.opening(command[len(spare.command) :], invocation.variables) + stdin
        if spare.sockets and traffic:
            spare.sockets.traffic = traffic
    else:
        if spare:
            spare.process.close()
        variables = secrets | context.environment.per_call(home, invocation.variables)
        process = context.start(command, workspace, variables, cwd, context.sockets(traffic))
    context.disk.watch(process, workspace)
    return context.run_to_end(process, invocation, stdin)
