"""The warm parent: it loads an entrypoint's imports once, then forks a process for each call.

All that it gets from the runner is a socket for each fork. The call's request arrives on that
socket, and only the child reads it, so nothing of one call is in the memory of the next.
"""

# ruff: noqa: SIM105
from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import gc
import marshal
import os
import select
import sys
from types import CodeType

from . import NUMBER, entrypoint, freshness, startup_report
from .imports import Imports

_LANDLOCK_RESTRICT_SELF = 446
_NOTHING = compile("", "", "exec")
_libc = ctypes.CDLL(None)
_syscall, _fflush = _libc.syscall, _libc.fflush


def main(file: str, path: list[str]) -> None:
    channel = _socket.socket(fileno=3)
    os.set_inheritable(3, False)
    sys.argv[:] = [file]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    before = sys.path[:]
    with freshness.ImportTracker() as tracker:
        problems = Imports(file, path).problems
    spawn_reason = tracker.spawn_reason()
    if names := entrypoint.shadowed(path):
        spawn_reason = f"the skill has a module named {names[0]}, as Python has"
    sys.stdout.flush()
    _fflush(None)
    channel.sendall(startup_report(problems, spawn_reason))
    if problems or spawn_reason:
        os._exit(0)

    sys.path[:] = path + [folder for folder in sys.path if folder not in before]
    code, inherited = entrypoint.load(file), set(sys.modules)
    gc.freeze()
    _run_call(_fork_on_demand(channel), file, code, inherited)


def _fork_on_demand(channel: _socket.socket) -> int:
    """Forks whenever the runner asks. It returns only in a child, with the child's socket."""
    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    handler = _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    poll = select.poll()
    for fd in (woken, channel.fileno()):
        poll.register(fd, select.POLLIN)
    children: dict[int, int] = {}
    while True:
        for fd, _ in poll.poll():
            if fd == woken:
                os.read(woken, 4096)
                _reap(children)
                continue
            _, fds = _receive(channel, 1)
            if not fds:  # the runner is dead, and nobody else would stop the calls
                for pid in children:
                    _libc.kill(-pid, _signal.SIGKILL)
                os._exit(0)
            if pid := os.fork():
                children[pid] = fds[0]
                continue
            os.setsid()  # first, so that no call is ever in a group that dies with this parent
            channel.sendall(NUMBER.pack(os.getpid()))
            _signal.set_wakeup_fd(-1)
            _signal.signal(_signal.SIGCHLD, handler)
            for other in (channel.detach(), woken, wake, *children.values()):
                os.close(other)
            return fds[0]


def _reap(children: dict[int, int]) -> None:
    """Reports each exited child's status on its socket, and then reaps it."""
    # In this order, the runner learns the status even if this process dies between the two.
    while children and (child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        if fd := children.pop(child.si_pid, None):
            status = child.si_status if child.si_code == os.CLD_EXITED else -child.si_status
            try:
                os.write(fd, NUMBER.pack(status))
            except OSError:  # the runner has given the call up
                pass
            os.close(fd)
        os.waitpid(child.si_pid, 0)


def _receive(channel: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    try:
        # With this flag, the filter of a skill that has a network does not ask the runner.
        room, flags = _socket.CMSG_SPACE(4 * NUMBER.size), _socket.MSG_CMSG_CLOEXEC
        data, extras, _, _ = channel.recvmsg(size, room, flags)
    except ConnectionError:
        return b"", []
    return data, [fd for _, _, packed in extras for fd in memoryview(packed).cast("i")]


def _prefault(file: str) -> None:
    """Runs an empty call, so that the fork takes its page faults while it is still idle."""
    os.environ["HOME"] = os.environ["HOME"]
    entrypoint.run(file, marshal.loads(marshal.dumps(_NOTHING)))
    gc.collect()
    entrypoint.flush()
    _fflush(None)


def _run_call(fd: int, file: str, code: CodeType, inherited: set[str]) -> None:
    """Waits for the request, narrows the sandbox to this call, runs it and exits."""
    status = 127
    try:
        freshness.reseed()
        _prefault(file)
        control = _socket.socket(fileno=fd)
        request, fds = _receive(control, 1 << 16)
        control.close()
        cwd, variables = marshal.loads(request)
        for number, pipe in enumerate(fds[:3]):
            os.dup2(pipe, number)
        for ruleset in fds[3:]:
            if _syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0):
                os.write(2, b"cannot confine the call with Landlock\n")
                return
        for received in fds:
            os.close(received)
        os.chdir(cwd)
        os.environ.update(variables)
        status = entrypoint.run(file, code)
        entrypoint.finish(inherited)
        _fflush(None)
    finally:
        os._exit(status)
