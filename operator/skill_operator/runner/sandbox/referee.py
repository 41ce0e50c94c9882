"""Rules on the system calls that Landlock does not see and a filter alone cannot judge.

`chmod`, `utime` and the like are fine on a call's own files, as `kill` and `renice` are on its own
processes. Seccomp holds each such request until the runner has looked at its target.
"""

import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .. import family
from .kernel import NUMBERS

SCHEDULING = ("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
# Which argument is the descriptor, the path and the flags.
METADATA: dict[str, tuple[int | None, int | None, int | None]] = {
    **dict.fromkeys(("chmod", "chown", "utime", "utimes", "truncate"), (None, 0, None)),
    **dict.fromkeys(("setxattr", "removexattr"), (None, 0, None)),
    **dict.fromkeys(("lchown", "lsetxattr", "lremovexattr"), (None, 0, None)),
    **dict.fromkeys(("fchmod", "fchown", "fsetxattr", "fremovexattr"), (0, None, None)),
    **dict.fromkeys(("fchmodat", "futimesat"), (0, 1, None)),
    **dict.fromkeys(("fchmodat2", "utimensat"), (0, 1, 3)),
    "fchownat": (0, 1, 4),
}
_NAMES = {number: name for name, number in NUMBERS.items()}
_REQUEST, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100

Folders = Callable[[int | None], list[Path]]  # from a call's mark to what it may change


def serve(listener: int, folders: Folders) -> None:
    """Answer requests until the last process under this filter has gone."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & (select.POLLIN | select.POLLERR):
        with suppress(OSError):  # the process was killed while it waited
            request = bytearray(_REQUEST.size)
            fcntl.ioctl(listener, _RECEIVE, request)
            key, pid, _, number, _, _, *args = _REQUEST.unpack(request)
            try:
                error = 0 if _allowed(pid, _NAMES[number], args, folders) else errno.EPERM
            except (OSError, OverflowError, ValueError) as failure:
                error = getattr(failure, "errno", None) or errno.EPERM
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(key, 0, -error, 0 if error else _CONTINUE))
    os.close(listener)


def _allowed(pid: int, name: str, args: list[int], folders: Folders) -> bool:
    mark = family.mark_of(pid)
    if name in METADATA:
        target = _file(pid, name, args)
        return any(target.is_relative_to(folder) for folder in folders(mark))
    other = _int(args[1 if name in ("setpriority", "ioprio_set") else 0])
    if name == "kill" and other <= 0 and mark:
        group = -other or os.getpgid(pid)
        return other != -1 and any(_group(member) == group for member in family.members(mark))
    if (found := family.mark_of(other)) is None:
        raise ProcessLookupError(errno.ESRCH, "no such process")
    return other > 0 and found == mark


def _group(pid: int) -> int | None:
    with suppress(ProcessLookupError):
        return os.getpgid(pid)
    return None


def _file(pid: int, name: str, args: list[int]) -> Path:
    at, path, flags = (None if index is None else args[index] for index in METADATA[name])
    start = "cwd" if at is None or _int(at) == _AT_FDCWD else f"fd/{_int(at)}"
    text = _string(pid, path) if path else ""
    for own in ("/proc/self/", "/proc/thread-self/"):  # how libc spells "this descriptor"
        if text.startswith(own):
            text = f"/proc/{pid}/{text.removeprefix(own)}"
    follow = not text or not (name.startswith("l") or (flags or 0) & _AT_SYMLINK_NOFOLLOW)
    fd = os.open(Path(f"/proc/{pid}", start, text), os.O_PATH | (0 if follow else os.O_NOFOLLOW))
    try:
        return Path(f"/proc/self/fd/{fd}").readlink()
    finally:
        os.close(fd)


def _string(pid: int, address: int) -> str:
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value
