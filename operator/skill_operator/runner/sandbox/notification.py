"""Reads and answers seccomp notifications: system calls that wait for the runner's answer."""

import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from .kernel import NUMBERS, failure

AT_FDCWD = -100
PATH_MAX = 4096
_NAMES = {number: name for name, number in NUMBERS.items()}
_REQUEST, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_DESCRIPTOR = struct.Struct("=QIIII")
_RECEIVE, _SEND, _IS_VALID, _ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _WAKE_ON_THIS_CPU = 0x40082104, 1
_CONTINUE = 1


def enable_sync_wakeup(listener: int) -> None:
    """Has Linux 6.6 and later switch straight between the waiting thread and this one."""
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _WAKE_ON_THIS_CPU)


class Notification:
    """One waiting system call. Creating it takes the next one from the listener."""

    def __init__(self, listener: int) -> None:
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, request)
        self._listener = listener
        self._id, pid, _, number, _, _, *args = _REQUEST.unpack(request)
        self.pid: int = pid
        self.name = _NAMES[number]
        self.args: list[int] = args

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.args[index]).value

    def read(self, index: int, size: int) -> bytes:
        """Copies the memory that an argument points to."""
        data = self._peek(index, size)
        if len(data) < size:
            raise failure(errno.EFAULT)
        return data

    def text(self, index: int) -> str:
        text, end, _ = self._peek(index, PATH_MAX).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return os.fsdecode(text)

    def write(self, index: int, data: bytes) -> None:
        """Writes to the memory that an argument points to."""
        self.write_at(self.args[index], data)

    def write_at(self, pointer: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            self.check_waiting()
            os.pwrite(memory, data, pointer)
        finally:
            os.close(memory)

    def check_waiting(self) -> None:
        """Raises if the thread has gone, since its id may then belong to another process."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("=Q", self._id))

    def add_descriptor(self, fd: int, flags: int) -> int:
        """Copies a descriptor into the process, and returns its number there."""
        request = bytearray(_DESCRIPTOR.pack(self._id, 0, fd, 0, flags & os.O_CLOEXEC))
        return int(fcntl.ioctl(self._listener, _ADD_FD, request))

    def settle(self, work: Callable[[], int | None]) -> None:
        """Ends the wait with the result of `work`, or with the errno that it raises.

        A negative result is an errno too. None lets the kernel run the system call itself.
        """
        try:
            result = work()
        except (OSError, OverflowError, ValueError) as raised:
            result = -(getattr(raised, "errno", None) or errno.EPERM)
        if result is None:
            response = _RESPONSE.pack(self._id, 0, 0, _CONTINUE)
        else:
            value, error = max(result, 0), min(result, 0)
            response = _RESPONSE.pack(self._id, value, error, 0)
        with suppress(OSError):  # the process was killed while it waited
            fcntl.ioctl(self._listener, _SEND, response)

    def _peek(self, index: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self.args[index]) if size else b""
        except (OSError, OverflowError):
            raise failure(errno.EFAULT) from None
        finally:
            os.close(memory)
