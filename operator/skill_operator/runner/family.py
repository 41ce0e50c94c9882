"""Finds, measures and kills all the processes of one call, with no cgroup and no privilege.

Each call bears a random mark as its RLIMIT_RSS. Linux ignores that limit, every descendant
inherits it through `setsid`, double forks and `exec`, and seccomp keeps it from being changed.
"""

import os
import re
import resource
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

LINUX = sys.platform == "linux"
_RESIDENT = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.M)
_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.M)
_THREADS = re.compile(rb"^Threads:\s+(\d+)", re.M)


def new_mark(forks_calls: bool) -> int:
    # Without privilege a limit can only be lowered, so a call's mark is below its parent's.
    return 1 << (62 if forks_calls else 61) | int.from_bytes(os.urandom(7))


def set_mark(pid: int, mark: int) -> None:
    if LINUX:
        resource.prlimit(pid, resource.RLIMIT_RSS, (mark, mark))


def mark_of(pid: int) -> int | None:
    """None if the process is gone."""
    try:
        return resource.prlimit(pid, resource.RLIMIT_RSS)[1]
    except PermissionError:
        return 0
    except ProcessLookupError:
        return None


class Birth(NamedTuple):
    """A process that has run none of its own code yet, so that all its descendants come later."""

    pid: int
    newest: int
    time: float


@cache
def _load_average() -> int:
    return os.open("/proc/loadavg", os.O_RDONLY)


def _newest_pid() -> int:
    return int(os.pread(_load_average(), 128, 0).split()[-1])


def birth(pid: int) -> Birth | None:
    """None where /proc/loadavg does not count this namespace's processes, as under lxcfs."""
    return Birth(pid, _newest_pid(), time.monotonic()) if LINUX and _counts_pids() else None


@cache
def _counts_pids() -> bool:
    ids: list[int] = []
    before = _newest_pid()
    thread = threading.Thread(target=lambda: ids.extend((threading.get_native_id(), _newest_pid())))
    thread.start()
    thread.join()
    return before < ids[0] <= ids[1]


def members(mark: int) -> list[int]:
    return [pid for pid in _pids(None) if mark_of(pid) == mark]


def _pids(born: Birth | None) -> list[int]:
    # Listing /proc is a fifth of a short call. Within 50 ms the ids cannot have come full circle.
    if (
        born
        and time.monotonic() - born.time < 0.05
        and 0 <= (newest := _newest_pid()) - born.newest < 64
    ):
        return [born.pid, *range(born.newest + 1, newest + 1)]
    names = os.listdir("/proc") if LINUX else []  # noqa: PTH208 (runs for every call)
    return [int(name) for name in names if name.isdigit()]


def kill(leader: int, mark: int, born: Birth | None) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    seen = {leader} if LINUX and mark_of(leader) is None else set()
    for _ in range(100):
        # A process that forked and left during the scan may have a child that it missed.
        marks = {pid: mark_of(pid) for pid in _pids(born) if pid not in seen}
        suspects = [pid for pid, found in marks.items() if found in (mark, None)]
        if not suspects:
            return
        seen.update(suspects)
        for pid in suspects:
            if marks[pid] == mark:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def usage(pids: list[int], limit: int) -> tuple[int, int]:
    """The bytes and threads that the processes hold. Mapped files are free: they can be dropped."""
    statuses = {pid: _read(pid, "status") for pid in pids}
    threads = sum(_total(_THREADS, status) for status in statuses.values())
    resident = {pid: _total(_RESIDENT, status) << 10 for pid, status in statuses.items()}
    if sum(resident.values()) > limit and max(resident.values()) <= limit:
        # Forks share pages. Counting each once is slow, so it is done only when it matters.
        for pid in pids:
            shared_out = _total(_PROPORTIONAL, _read(pid, "smaps_rollup")) << 10
            resident[pid] = shared_out or _total(_RESIDENT, _read(pid, "status")) << 10
    return sum(resident.values()), threads


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _total(field: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, field.findall(text)))
