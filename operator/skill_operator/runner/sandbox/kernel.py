"""Makes the system calls that Python does not wrap, by their numbers on the two supported CPUs."""

import ctypes
import os
import struct
import sys
from collections.abc import Callable, Iterable

_CPU = os.uname().machine
SUPPORTED = sys.platform == "linux" and _CPU in ("x86_64", "aarch64") and sys.maxsize > 1 << 32
AUDIT_ARCH = 0xC00000B7 if _CPU == "aarch64" else 0xC000003E
_COLUMN = 2 if _CPU == "aarch64" else 1

# name, x86_64, aarch64
_TABLE = """
add_key 248 217        bpf 321 280              capset 126 91            chmod 90 -
chown 92 -             fchmod 91 52             fchmodat 268 53          fchmodat2 452 452
fchown 93 55           fchownat 260 54          fcntl 72 25              file_setattr 469 469
fremovexattr 199 16    fsetxattr 190 7          futimesat 261 -          io_uring_enter 426 426
io_uring_register 427 427                       io_uring_setup 425 425   ioctl 16 29
ioprio_set 251 30      keyctl 250 219           kill 62 129              landlock_add_rule 445 445
landlock_create_ruleset 444 444                 landlock_restrict_self 446 446
lchown 94 -            lremovexattr 198 15      lsetxattr 189 6          memfd_create 319 279
mq_open 240 180        mq_unlink 241 181        msgctl 71 187            msgget 68 186
msgrcv 70 188          msgsnd 69 189            perf_event_open 298 241  pidfd_getfd 438 438
pidfd_send_signal 424 424                       prctl 157 167            prlimit64 302 261
process_vm_readv 310 270                        process_vm_writev 311 271
ptrace 101 117         removexattr 197 14       removexattrat 466 466    request_key 249 218
rt_sigqueueinfo 129 138                         rt_tgsigqueueinfo 297 240
sched_setaffinity 203 122                       sched_setattr 314 274    sched_setparam 142 118
sched_setscheduler 144 119                      seccomp 317 277          semctl 66 191
semget 64 190          semop 65 193             semtimedop 220 192       setns 308 268
setpriority 141 140    setrlimit 160 164        setxattr 188 5           setxattrat 463 463
shmat 30 196           shmctl 31 195            shmget 29 194            socket 41 198
socketpair 53 199      tgkill 234 131           tkill 200 130            truncate 76 45
unshare 272 97         userfaultfd 323 282      utime 132 -              utimensat 280 88
utimes 235 -
access 21 -            faccessat 269 48         faccessat2 439 439       link 86 -
linkat 265 37          lstat 6 -                newfstatat 262 79        open 2 -
openat 257 56          rename 82 -              renameat 264 38          renameat2 316 276
stat 4 -               statx 332 291            unlink 87 -              unlinkat 263 35
bind 49 200            connect 42 203           getsockname 51 204       listen 50 201
recvfrom 45 207        recvmsg 47 212           sendmmsg 307 269         sendmsg 46 211
sendto 44 206          setsockopt 54 208
""".split()  # noqa: SIM905
NUMBERS = {
    name: int(number)
    for name, number in zip(_TABLE[::3], _TABLE[_COLUMN::3], strict=True)
    if number != "-"
}

_CAPABILITIES_V3 = 0x20080522
_holding_gil = ctypes.PyDLL(None, use_errno=True).syscall
_releasing_gil = ctypes.CDLL(None, use_errno=True).syscall
_holding_gil.restype = _releasing_gil.restype = ctypes.c_long

Argument = int | bytes | bytearray  # the kernel may write to a bytearray


def syscall(name: str, *args: Argument) -> int:
    """Makes a quick system call. It keeps the GIL, since handing that over would cost more."""
    return _call(_holding_gil, name, args)


def syscall_for_each(name: str, first: int, second: int, structs: Iterable[bytes]) -> None:
    """Makes a quick system call with each struct as its third argument, and no flags."""
    number, none = ctypes.c_long(NUMBERS[name]), ctypes.c_long(0)
    for each in structs:
        if _holding_gil(number, first, second, each, none) < 0:
            raise _last_error(name)


def blocking_syscall(name: str, *args: Argument) -> int:
    """Makes a system call that may wait for a disk, and lets other threads run meanwhile."""
    return _call(_releasing_gil, name, args)


def drop_capabilities() -> None:
    """Drops all capabilities of the calling thread, and of no other."""
    syscall("capset", struct.pack("=Ii", _CAPABILITIES_V3, 0), bytes(24))


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _call(function: Callable[..., int], name: str, args: tuple[Argument, ...]) -> int:
    result = function(ctypes.c_long(NUMBERS[name]), *map(_word, args))
    if result < 0:
        raise _last_error(name)
    return result


def _last_error(name: str) -> OSError:
    return OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")


def _word(argument: Argument) -> object:
    if isinstance(argument, bytearray):
        return (ctypes.c_char * len(argument)).from_buffer(argument)
    return ctypes.c_long(argument) if isinstance(argument, int) else argument
