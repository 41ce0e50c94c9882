"""What a parent does to fork a process for each call, and what that process does to enter its call.

All that a parent gets from the runner is a socket for each fork. The call's request arrives on that
socket, and only the child reads it, so nothing of one call is in the memory of the next.
"""

# ruff: noqa: SIM105
from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import marshal
import os
import select

from . import NUMBER

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from typing import Any

_LANDLOCK_RESTRICT_SELF = 446
_libc = ctypes.CDLL(None)
_syscall = _libc.syscall


def fork_on_demand(channel: _socket.socket) -> int:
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


def enter_call(fd: int) -> Any:
    """Waits for the call's request, and returns it with the call's pipes and sandbox in place."""
    control = _socket.socket(fileno=fd)
    request, fds = _receive(control, 1 << 16)
    if not fds:  # the runner has given this fork up
        os._exit(127)
    if missing := NUMBER.size + NUMBER.unpack_from(request)[0] - len(request):
        request += control.recv(missing, _socket.MSG_WAITALL)
    control.close()
    for number, pipe in enumerate(fds[:3]):
        os.dup2(pipe, number)
    for ruleset in fds[3:]:
        if _syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0):
            os.write(2, b"cannot confine the call with Landlock\n")
            os._exit(127)
    for received in fds:
        os.close(received)
    return marshal.loads(request[NUMBER.size :])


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
