"""What all the processes of one revision share, and the steps that every launcher takes."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..config import Config
from ..errors import CallError, Problem
from ..sandbox import process_tree
from ..sandbox.sandbox import Sandbox
from ..sandbox.workspace import CallFolders
from . import interpreter
from .ahead.forks import send_request
from .disk import DiskMonitor
from .environment import Environment
from .launcher import Invocation
from .monitor import ProcessMonitor
from .process import CallProcess, spawn
from .programs import CHECK_SECONDS, Programs

if TYPE_CHECKING:
    from ..network.network import Network
    from ..network.sockets import Sockets
    from ..network.traffic import CallTraffic


@dataclass(frozen=True)
class LaunchContext:
    config: Config
    skill: Path  # the folder of the skill's files
    workspaces: CallFolders
    environment: Environment
    programs: Programs
    sandbox: Sandbox
    disk: DiskMonitor
    network: "Network | None"

    def sockets(self, traffic: "CallTraffic | None") -> "Sockets | None":
        """Returns the sockets of one new process, which closes them."""
        return self.network.sockets(traffic) if self.network else None

    def cwd(self, workspace: Path, sent_files: bool = False) -> Path:
        """Returns the folder in which a call starts.

        A call that sends files starts beside them, so that their names mean those files.
        """
        if sent_files or not self.config.workdir:
            return workspace
        return self.skill / self.config.workdir

    @contextmanager
    def folders(self, invocation: Invocation) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yields a typed call's workspace, and the variables that it does not share with others."""
        workspace = invocation.workspace
        # An empty workspace is itself HOME and TMPDIR.
        with self.workspaces.home(workspace) if workspace else self.workspaces.fresh() as home:
            yield workspace or home, self.environment.per_call(home, invocation.variables)

    def spawn(
        self,
        command: list[str],
        workspace: Path,
        variables: dict[str, str],
        *,
        sent_files: bool = False,
        channel: socket.socket | None = None,
        forks_calls: bool = False,
        sockets: "Sockets | None" = None,
    ) -> CallProcess:
        """Starts a command in the sandbox, with `variables` on top of the shared environment."""
        environment = self.environment.shared | variables
        cwd = self.cwd(workspace, sent_files)
        process = spawn(
            command, environment, cwd, self.sandbox, workspace, channel, forks_calls, sockets
        )
        if not forks_calls:
            self.disk.watch(process, workspace)
        return process

    def assign(
        self, process: CallProcess, workspace: Path, traffic: "CallTraffic | None", request: object
    ) -> None:
        """Confines a warm parent's fork to a workspace, and sends it a request to carry out."""
        try:
            process.pid_snapshot = process_tree.snapshot_pids(process.pid)
            process.register(workspace, self.sandbox, self.sockets(traffic))
            with self.sandbox.ruleset(workspace, process.pid, for_a_fork=True) as rulesets:
                send_request(process, request, rulesets)
        except BaseException:
            process.close()
            raise
        self.disk.watch(process, workspace)

    def run_to_end(self, process: CallProcess, invocation: Invocation, stdin: bytes) -> int:
        """Holds a call's process to its limits until it exits. Then it closes the process."""
        config = self.config
        with process:
            monitor = ProcessMonitor(
                process, config.timeout_seconds, config.memory_bytes, invocation
            )
            invocation.stdout, invocation.stderr = monitor.stdout, monitor.stderr
            return monitor.wait_for_exit(stdin)

    def check_syntax(self, folder: Path, name: str, workspace: Path) -> Problem | None:
        """Parses one file with the skill's own interpreter, and runs none of it."""
        words = self.programs.interpreter_for(folder, name)
        command = interpreter.syntax_check(words, folder / name)
        if not command:
            return None
        variables = self.environment.per_call(workspace, {})
        with suppress(CallError), self.spawn(command, workspace, variables) as process:
            monitor = ProcessMonitor(process, CHECK_SECONDS, self.config.memory_bytes)
            if monitor.wait_for_exit(b"") != 0:
                return interpreter.syntax_problem(name, monitor.stderr.decode(errors="replace"))
        return None
