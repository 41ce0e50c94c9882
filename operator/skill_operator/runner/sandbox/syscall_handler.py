"""Answers the system calls that Landlock does not see and a filter alone cannot judge.

`chmod`, `utime` and the like are fine on a call's own files, as `kill` and `renice` are on its own
processes. Seccomp holds each such request until the runner has looked at its target.
"""

import errno
import os
import select
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import metadata, notification, process_tree, shared_memory
from .kernel import drop_capabilities, failure
from .notification import Notification
from .shared_memory import SharedMemory

SCHEDULING = ("sched_setaffinity", "sched_setattr", "sched_setparam", "sched_setscheduler")
SIGNALS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")


class CallFiles(NamedTuple):
    """The files that one call may change."""

    folders: list[Path]
    shared_memory: SharedMemory


def serve(listener: int, calls: Mapping[int, CallFiles]) -> None:
    """Answers requests until the last process under this filter has gone.

    `calls` holds each running call's files, by its tree id.
    """
    drop_capabilities()  # this thread acts for calls, so it must be able to do no more than they
    notification.enable_sync_wakeup(listener)
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & (select.POLLIN | select.POLLERR):
        with suppress(OSError):  # the process was killed while it waited
            request = Notification(listener)
            try:
                result = _result(request, calls)
            except (OSError, OverflowError, ValueError) as error:
                result = -(getattr(error, "errno", None) or errno.EPERM)
            request.answer(result)
    os.close(listener)


def _result(request: Notification, calls: Mapping[int, CallFiles]) -> int | None:
    tree_id = process_tree.tree_id_of(request.pid) or 0
    files = calls.get(tree_id)
    if request.name in shared_memory.SYSCALLS:
        return files.shared_memory.answer(request) if files else None
    if request.name in metadata.SYSCALLS:
        return metadata.change(request, *files) if files else -errno.EPERM
    # A process is named by a number in a register, which no other thread can change.
    return None if _is_own_process(request, tree_id) else -errno.EPERM


def _is_own_process(request: Notification, tree_id: int) -> bool:
    other = request.integer(1 if request.name in ("setpriority", "ioprio_set") else 0)
    if request.name == "kill" and other <= 0 and tree_id:
        # 0 names the sender's process group, -1 every process, and -N the group N.
        group = os.getpgid(request.pid) if other == 0 else -other
        return other != -1 and any(
            _group(member) == group for member in process_tree.members(tree_id)
        )
    found = process_tree.tree_id_of(other)
    if found is None:
        raise failure(errno.ESRCH)
    return other > 0 and found == tree_id


def _group(pid: int) -> int | None:
    with suppress(ProcessLookupError):
        return os.getpgid(pid)
    return None
