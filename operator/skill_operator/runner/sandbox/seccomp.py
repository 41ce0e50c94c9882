"""Builds the system-call filter: no network unless granted, and no reach into other processes."""

import ctypes
import errno
import os
import resource
import socket
import struct
from contextlib import suppress
from functools import cache

from . import landlock, metadata, moves, shared_memory, syscall_handler
from .kernel import AUDIT_ARCH, NUMBERS, SUPPORTED, syscall
from .notification import AT_FDCWD

_ALLOW, _NOTIFY, _ERRNO, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_DENY, _ABSENT, _IGNORE = _ERRNO | errno.EPERM, _ERRNO | errno.ENOSYS, _ERRNO
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_SET_FILTER, _ACTION_AVAILABLE, _NEW_LISTENER, _WAIT_KILLABLE = 1, 2, 8, 32
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in the kernel's `seccomp_data`
_SET_DUMPABLE = 4
_NETLINK_ADDRESS_BYTES = 12
_X32 = 0x40000000

_DENIED = """ptrace process_vm_readv process_vm_writev pidfd_getfd unshare setns bpf userfaultfd
    perf_event_open add_key request_key keyctl mq_open mq_unlink shmget shmat shmctl semget semop
    semtimedop semctl msgget msgsnd msgrcv msgctl"""
# Programs do without these when told that the kernel is too old. io_uring would go around this
# filter, and a memfd is memory that no process is seen to hold.
_HIDDEN = """io_uring_setup io_uring_enter io_uring_register memfd_create setxattrat removexattrat
    file_setattr"""
_TYPING_OR_FILE_FLAGS = [0x5412, 0x40086602, 0x401C5820]  # TIOCSTI, FS_IOC_SETFLAGS, FSSETXATTR
_SIGIO_BY_IOCTL, _SIGIO_BY_FCNTL = [0x8901, 0x8902], [8, 15]  # each names who gets the signal

# For each level, the options that could send packets elsewhere: source routes and Fast Open. Then
# those that glibc's resolver cannot do without, and that the stand-in for UDP does not have.
_SOCKET_OPTIONS = {
    socket.IPPROTO_IP: ([4], [11]),  # IP_OPTIONS; IP_RECVERR
    socket.IPPROTO_IPV6: ([5, 6, 57], [25]),  # IPV6_2292RTHDR, _2292PKTOPTIONS, _RTHDR; _RECVERR
    socket.IPPROTO_TCP: ([30], []),  # TCP_FASTOPEN_CONNECT
}

# A BPF instruction is an opcode, the jumps if true and if false, and an operand.
Code = list[tuple[int, int, int, int]]
ALLOW_ALL = struct.pack("=HBBI", _RETURN, 0, 0, _ALLOW)


@cache
def available() -> bool:
    try:
        action = struct.pack("=I", _ERRNO)
        return SUPPORTED and syscall("seccomp", _ACTION_AVAILABLE, 0, action) == 0
    except OSError:
        return False


def build(network: bool, notifications: bool, shm_by_path: bool, is_lent_sockets: bool) -> bytes:
    """Returns the filter as a BPF program.

    With `notifications` it passes some system calls to the runner, and with `network` too those on
    sockets. `shm_by_path` adds those that a skill needs to use /dev/shm by path.
    `is_lent_sockets` keeps a process with no network from pointing a connected socket elsewhere.
    """
    # A system call of another architecture, or of the x32 ABI, has other numbers than the rules.
    code: Code = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, AUDIT_ARCH), *_return(_KILL)]
    code += [(_LOAD, 0, 0, _NUMBER), (_IF_AT_LEAST, 0, 1, _X32), *_return(_ABSENT)]
    rules = _rules(network, notifications)
    if notifications:
        rules |= _shared_memory_rules(shm_by_path)
    if notifications and landlock.abi() < landlock.REFER_ABI:
        rules |= dict.fromkeys(moves.SYSCALLS, _return(_NOTIFY))
    if notifications and network:
        rules |= _socket_rules()
    if is_lent_sockets and not network:
        rules |= dict.fromkeys(("connect", "bind", "listen"), _return(_DENY))
        rules |= _route_rules(sendto=_return(_ALLOW))
    for name, body in rules.items():
        if name in NUMBERS:
            code += [(_IF_EQUAL, 0, len(body), NUMBERS[name]), *body]
    return b"".join(struct.pack("=HBBI", *step) for step in code + _return(_ALLOW))


def install(code: bytes, notifications: bool) -> list[int]:
    """Filters this process for good. Returns the listener for notifications, if one is wanted."""
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    if not notifications:
        syscall("seccomp", _SET_FILTER, 0, program)
        return []
    # From Linux 5.19 a signal cannot restart a request that the runner has begun to carry out.
    with suppress(OSError):
        return [syscall("seccomp", _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)]
    return [syscall("seccomp", _SET_FILTER, _NEW_LISTENER, program)]


def _rules(network: bool, notifications: bool) -> dict[str, Code]:
    allow, deny, notify = (
        _return(_ALLOW),
        _return(_DENY),
        _return(_NOTIFY if notifications else _DENY),
    )
    rules = dict.fromkeys(_DENIED.split(), deny) | dict.fromkeys(_HIDDEN.split(), _return(_ABSENT))

    families: list[int] = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if network else []
    if landlock.abi() >= landlock.UNIX_ABI:  # which keeps named sockets to the workspace
        families.append(socket.AF_UNIX)
    rules["socket"] = _when(0, families, allow, deny)
    # One of a datagram pair can still send to any named socket.
    connected = _when(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], allow, deny, mask=0xF)
    pair = allow if socket.AF_UNIX in families else connected
    rules["socketpair"] = _when(0, [socket.AF_UNIX], pair, deny)

    rules |= dict.fromkeys(syscall_handler.SCHEDULING, _when(0, [0], allow, notify))
    rules["setpriority"] = _when(0, [0], _when(1, [0], allow, notify), deny)
    rules["ioprio_set"] = _when(0, [1], _when(1, [0], allow, notify), deny)
    # RLIMIT_RSS holds a call's tree id. Setting it does nothing in any case.
    reads = _when(2, [0], _when(2, [0], allow, _return(_IGNORE), high=True), _return(_IGNORE))
    rules["prlimit64"] = _when(1, [resource.RLIMIT_RSS], reads, _when(0, [0], allow, notify))
    rules["setrlimit"] = _when(0, [resource.RLIMIT_RSS], _return(_IGNORE), allow)
    # A process that is not dumpable would hide its open files and its requests from the runner.
    rules["prctl"] = _when(0, [_SET_DUMPABLE], _return(_IGNORE), allow)

    requests = _TYPING_OR_FILE_FLAGS
    if notifications:
        rules |= dict.fromkeys(metadata.SYSCALLS, notify)
        if landlock.abi() < landlock.SCOPE_ABI:
            rules |= dict.fromkeys(syscall_handler.SIGNALS, notify)
            rules["pidfd_send_signal"] = _return(_ABSENT)
            rules["fcntl"] = _when(1, _SIGIO_BY_FCNTL, deny, allow)
            requests = requests + _SIGIO_BY_IOCTL
    rules["ioctl"] = _when(1, requests, deny, allow)
    return rules


def _socket_rules() -> dict[str, Code]:
    allow, deny, notify = _return(_ALLOW), _return(_DENY), _return(_NOTIFY)
    rules = dict.fromkeys(syscall_handler.SOCKETS, notify)

    families = [socket.AF_INET, socket.AF_INET6]
    if landlock.abi() >= landlock.UNIX_ABI:
        families.append(socket.AF_UNIX)
    interfaces = _when(0, [socket.AF_NETLINK], _when(2, [socket.NETLINK_ROUTE], allow, deny), deny)
    rules["socket"] = _when(0, list(families), notify, interfaces)

    # Plain sending and receiving do not wait for the runner, which only sees to addresses.
    rules["recvfrom"] = _when(4, [0], allow, notify)
    rules["recvmsg"] = _when(2, [0], notify, allow, mask=socket.MSG_CMSG_CLOEXEC)
    rules["bind"] = _when(2, [_NETLINK_ADDRESS_BYTES], allow, notify)
    return rules | _route_rules(sendto=_when(5, [0, _NETLINK_ADDRESS_BYTES], allow, notify))


def _route_rules(sendto: Code) -> dict[str, Code]:
    """Returns the rules that keep a socket's packets to the peer that it is connected to."""
    allow, deny = _return(_ALLOW), _return(_DENY)
    # With Fast Open, sending would connect.
    sending = {"sendto": (3, sendto), "sendmsg": (2, allow), "sendmmsg": (3, allow)}
    rules = {
        name: _when(flags, [0], body, deny, mask=socket.MSG_FASTOPEN)
        for name, (flags, body) in sending.items()
    }

    options = allow
    for level, (refused, ignored) in _SOCKET_OPTIONS.items():
        others = _when(2, ignored, _return(_IGNORE), allow) if ignored else allow
        options = _when(1, [level], _when(2, refused, deny, others), options)
    rules["setsockopt"] = options
    return rules


def _shared_memory_rules(by_path: bool) -> dict[str, Code]:
    allow, notify = _return(_ALLOW), _return(_NOTIFY)
    syscalls = shared_memory.SYSCALLS if by_path else shared_memory.FROM_LIBC
    rules = {}
    for name, operation in syscalls.items():
        takes_folder = name in shared_memory.TAKES_FOLDER
        body = notify
        if operation == "open":
            flags = 2 if takes_folder else 1  # the index of that argument
            if not by_path:
                body = _when(flags, [0], allow, notify, mask=os.O_NOFOLLOW | os.O_EXCL)
            body = _when(flags, [0], body, allow, mask=os.O_DIRECTORY)
        if takes_folder:
            body = _when(0, [AT_FDCWD & 0xFFFFFFFF], body, allow)
        rules[name] = body
    return rules


def _return(action: int) -> Code:
    return [(_RETURN, 0, 0, action)]


def _when(
    argument: int, values: list[int], then: Code, otherwise: Code, mask: int = 0, high: bool = False
) -> Code:
    """Returns code that runs `then` if an argument is one of `values`, and else `otherwise`.

    BPF reads 32 bits at a time. This reads the low half, which is all of an `int`, unless `high` is
    set.
    """
    offset = _ARGUMENTS + 8 * argument
    if high:
        offset += 4
    code: Code = [(_LOAD, 0, 0, offset)]
    if mask:
        code.append((_AND, 0, 0, mask))
    for index, value in enumerate(values, 1):
        code.append((_IF_EQUAL, len(values) - index + len(otherwise), 0, value))
    return code + otherwise + then
