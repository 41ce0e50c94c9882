"""What all the processes of one revision share, and the steps that every launcher takes."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..config import Config
from ..errors import CallError, Problem
from ..sandbox import process_tree
from ..sandbox.sandbox import Sandbox
from ..sandbox.workspace import CallFolders
from . import interpreter
from .ahead.forks import send_request
from .ahead.spares import Spares
from .ahead.starter import Starter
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
    spares: Spares = field(default_factory=Spares)
    starter: Starter = field(init=False, default_factory=Starter)  # one for each sandbox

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

    def start(
        self,
        command: list[str],
        workspace: Path,
        variables: dict[str, str],
        cwd: Path,
        sockets: "Sockets | None",
    ) -> CallProcess:
        """Starts a call's program. It is what `spawn` would start, at a fraction of the cost."""
        environment = self.environment.shared | variables
        if process := self.starter.take(self.sandbox):
            request = str(cwd), command, environment
            self._confine(process, workspace, sockets, request, of_a_warm_parent=False)
            return process
        return spawn(command, environment, cwd, self.sandbox, workspace, sockets=sockets)

    def assign(
        self, process: CallProcess, workspace: Path, traffic: "CallTraffic | None", request: object
    ) -> None:
        """Confines a warm parent's fork to a workspace, and sends it a request to carry out."""
        self._confine(process, workspace, self.sockets(traffic), request, of_a_warm_parent=True)
        self.disk.watch(process, workspace)

    def _confine(
        self,
        process: CallProcess,
        workspace: Path,
        sockets: "Sockets | None",
        request: object,
        *,
        of_a_warm_parent: bool,
    ) -> None:
        try:
            process.pid_snapshot = process_tree.snapshot_pids(process.pid)
            process.register(workspace, self.sandbox, sockets)
            with self.sandbox.ruleset(workspace, process.pid, of_a_warm_parent) as rulesets:
                send_request(process, request, rulesets)
        except BaseException:
            process.close()
            raise

    def run_to_end(self, process: CallProcess, invocation: Invocation, stdin: bytes) -> int:
        """Holds a call's process to its limits until it exits. Then it closes the process."""
        config = self.config
        with self.spares.making_room(config.slots), process:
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
