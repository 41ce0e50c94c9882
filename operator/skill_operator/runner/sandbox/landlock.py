"""Builds Landlock rulesets, which limit what a process may open and whom it may signal."""

import os
import stat
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from .kernel import SUPPORTED, syscall, syscall_for_each

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_DIR, REMOVE_FILE = (1 << n for n in range(6))
MAKE_DIR, MAKE_REG, MAKE_SOCK, MAKE_FIFO = (1 << n for n in range(7, 11))
MAKE_SYM, REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = (1 << n for n in range(12, 17))

READ = EXECUTE | READ_FILE | READ_DIR
WRITE = WRITE_FILE | TRUNCATE | MAKE_DIR | MAKE_REG | MAKE_FIFO | MAKE_SYM | REFER
DELETE = REMOVE_DIR | REMOVE_FILE | REFER
OWN = READ | WRITE | DELETE | MAKE_SOCK | RESOLVE_UNIX
DEVICE = READ_FILE | READ_DIR | WRITE_FILE | TRUNCATE | IOCTL_DEV
_OF_A_FILE = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX

# The first ABI that has each feature.
REFER_ABI, TRUNCATE_ABI, NETWORK_ABI, SCOPE_ABI, UNIX_ABI = 2, 3, 4, 6, 9
_RIGHT_SINCE = {REFER: REFER_ABI, TRUNCATE: TRUNCATE_ABI, IOCTL_DEV: 5, RESOLVE_UNIX: UNIX_ABI}
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3
_CONNECT_TCP, _PATH_BENEATH = 2, 1

Rule = tuple[int, bytes]  # an open path, and the kernel's description of its rights


@cache
def abi() -> int:
    """Returns the version of Landlock that the kernel offers, or 0 if it has none."""
    try:
        return syscall("landlock_create_ruleset", 0, 0, 1) if SUPPORTED else 0
    except OSError:
        return 0


@cache
def _handled() -> int:
    """Returns all the rights that this kernel can restrict."""
    first_rights = REFER - 1  # every bit below REFER
    later_rights = sum(right for right, since in _RIGHT_SINCE.items() if abi() >= since)
    return first_rights | later_rights


def rule(path: Path | str, rights: int) -> Rule:
    fd = os.open(path, os.O_PATH)
    if not stat.S_ISDIR(os.fstat(fd).st_mode):
        rights &= _OF_A_FILE
    return fd, _description(fd, rights)


def folder_rule(path: str, rights: int) -> Rule:
    fd = os.open(path, os.O_PATH | os.O_DIRECTORY)
    return fd, _description(fd, rights)


def _description(fd: int, rights: int) -> bytes:
    return struct.pack("=Qi", rights & _handled(), fd)


def ruleset(rules: Iterable[Rule], *, may_connect: bool) -> int:
    network = _CONNECT_TCP if abi() >= NETWORK_ABI and not may_connect else 0
    scopes = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= SCOPE_ABI else 0
    attributes = struct.pack("=QQQ", _handled(), network, scopes)
    fd = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    try:
        syscall_for_each("landlock_add_rule", fd, _PATH_BENEATH, [each for _, each in rules])
    except OSError:
        os.close(fd)
        raise
    return fd
