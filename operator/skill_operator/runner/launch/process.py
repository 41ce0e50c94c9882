"""Creates, confines, reaps and kills the first process of a call."""

import ctypes
import os
import resource
import signal
import socket
import threading
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from typing import NoReturn, Self

from ..errors import CallError
from ..inside import NUMBER
from ..sandbox import process_tree
from ..sandbox.sandbox import Sandbox
from ..sandbox.shared_memory import SharedMemory
from ..sandbox.syscall_handler import SocketHandler

_PR_SET_CHILD_SUBREAPER = 36
_live: dict[int, "CallProcess"] = {}
_lock = threading.RLock()  # so that no child is reaped before it is in `_live`


class CallProcess:
    """A spawned or forked process, with its pipes. Closing it kills all that it started."""

    def __init__(self, forks_calls: bool = False) -> None:
        self.pid = 0
        self.tree_id = process_tree.new_tree_id(forks_calls)
        self.pid_snapshot: process_tree.PidSnapshot | None = None
        self.shared_memory: SharedMemory | None = None
        self.failure: CallError | None = None  # why it was killed, if it broke a limit
        self._killed = False
        self._killing = threading.Lock()
        # Whoever reaps the process, the runner or a parent, reports through this pair.
        self.exit, self.child_exit = socket.socketpair()
        self._pipes: list[FileIO] = []
        self.resources = ExitStack()
        self.resources.callback(self._close_descriptors)
        try:
            for _ in range(3):
                self._pipes += map(FileIO, os.pipe(), "rw")
        except OSError:
            self.resources.close()
            raise
        child_in, self.stdin, self.stdout, child_out, self.stderr, child_err = self._pipes
        self.child_pipes = [child_in, child_out, child_err]

    def _close_descriptors(self) -> None:
        self.exit.close()
        self.child_exit.close()
        for pipe in self._pipes:
            pipe.close()

    def started(self, pid: int) -> None:
        """Records the process's id, so that `reap` can report its exit."""
        self.pid = pid
        with _lock:  # A runner that is exiting stops here, before a fork gets a program to run.
            _live[pid] = self
        if process_tree.LINUX:
            # Landlock's rule for /proc/self lasts only while the kernel caches that entry.
            with suppress(OSError):
                self.resources.callback(os.close, os.open(f"/proc/{pid}", os.O_PATH))

    def register(self, workspace: Path, sandbox: Sandbox, sockets: SocketHandler | None) -> None:
        """Tells the sandbox which files and sockets belong to this process, until it is closed."""
        if sockets:
            self.resources.callback(sockets.close)
        self.shared_memory = self.resources.enter_context(
            sandbox.register_call(self.tree_id, workspace, sockets)
        )

    def close_child_pipes(self) -> None:
        for pipe in self.child_pipes:
            pipe.close()

    def status(self) -> int:
        """Waits for the exit status, which is negative for a signal."""
        return int(NUMBER.unpack(self.exit.recv(NUMBER.size))[0])

    def kill(self, failure: CallError | None = None) -> bool:
        """Kills the process tree, and records `failure` as the reason.

        It returns False if the tree was killed before, since the call's outcome is then settled.
        """
        with self._killing:
            if self._killed or not self.pid:
                return False
            self.failure = failure
            process_tree.kill(self.pid, self.tree_id, self.pid_snapshot)
            self._killed = True
            return True

    def close(self) -> None:
        self.kill()
        with _lock:
            if _live.get(self.pid) is self:
                del _live[self.pid]
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def spawn(
    command: list[str],
    environment: dict[str, str],
    cwd: Path,
    sandbox: Sandbox | None,
    workspace: Path | None,
    channel: socket.socket | None = None,
    forks_calls: bool = False,
    sockets: SocketHandler | None = None,
) -> CallProcess:
    """Runs a command, in the sandbox if one is given. A `channel` becomes its descriptor 3.

    Only the runner's own code may go without a workspace, since that leaves it all files.
    """

    def run_child() -> NoReturn:
        try:
            _detach(process, cwd)
            if sandbox:
                listeners = sandbox.confine(workspace, forks_calls)
                socket.send_fds(child_end, [b"!"], listeners)
            _execute(command, environment, channel)
        except BaseException as error:
            os.write(2, f"cannot start {command[0]}: {error}\n".encode(errors="replace"))
        finally:
            os._exit(127)

    process = CallProcess(forks_calls)
    try:
        if sandbox and workspace:
            process.register(workspace, sandbox, sockets)
        runner_end, child_end = socket.socketpair()
        with runner_end:
            with child_end, _lock:
                pid = os.fork()
                if pid == 0:
                    run_child()
                process.started(pid)
            process.close_child_pipes()
            listeners = socket.recv_fds(runner_end, 1, 1)[1]
        if sandbox and listeners:
            sandbox.handle_syscalls(listeners[0])
    except BaseException:
        process.close()
        raise
    return process


def _detach(process: CallProcess, cwd: Path) -> None:
    os.setsid()
    for number, pipe in enumerate(process.child_pipes):
        os.dup2(pipe.fileno(), number)
    os.chdir(cwd)
    process_tree.set_tree_id(0, process.tree_id)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # if memory does run out, the kernel should spare the runner
        Path("/proc/self/oom_score_adj").write_text("1000")


def _execute(
    command: list[str], environment: dict[str, str], channel: socket.socket | None
) -> NoReturn:
    if channel:
        os.set_inheritable(os.dup2(channel.fileno(), 3), True)
    last_kept = 3 if channel else 2
    # A descriptor that another thread has just received is not yet marked to close on exec.
    for entry in list(Path("/proc/self/fd" if process_tree.LINUX else "/dev/fd").iterdir()):
        fd = int(entry.name)
        if fd > last_kept:
            os.closerange(fd, fd + 1)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    os.execve(command[0], command, environment)


def adopt_orphans() -> None:
    """Makes the runner the parent of orphans, as PID 1 would be.

    Calls then stay alive, and the runner gets their exit status, if their warm parent dies.
    """
    if process_tree.LINUX:
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def reap() -> None:
    """Reaps the children that have exited, and sends each one's status to its monitor."""
    with _lock, suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if process := _live.get(pid):
                process.child_exit.send(NUMBER.pack(os.waitstatus_to_exitcode(status)))


def kill_all() -> None:
    _lock.acquire()  # never released, since nothing may be spawned while the runner exits
    for process in list(_live.values()):
        process.kill()
