"""Confines the calls of one revision with Landlock and seccomp."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..config import Config
from . import grants, landlock, seccomp, shared_memory, syscall_handler
from .kernel import SUPPORTED, drop_capabilities, syscall
from .moves import MoveArea
from .notification import PATH_MAX
from .shared_memory import SharedMemory
from .support import NO_NEW_PRIVILEGES, has_notifications
from .workspace import own_folders


def _rules(granted: dict[Path, int]) -> list[landlock.Rule]:
    rules = []
    for path, rights in granted.items():
        with suppress(OSError):  # most systems lack some of them
            rules.append(landlock.rule(path, rights))
    return rules


class Sandbox:
    """The rules for one revision. `needed` paths are readable, and `private` ones are not."""

    def __init__(
        self,
        config: Config,
        skill: Path,
        needed: list[Path],
        private: list[Path],
        local: bool,
        has_api: bool = False,
    ) -> None:
        self._filter = b""
        if seccomp.available():
            by_path = grants.mentions(config, skill, shared_memory.FOLDER)
            # Only the runner can keep a skill that has no network to the API.
            has_sockets = config.network or (has_api and has_notifications())
            self._filter = seccomp.build(has_sockets, has_notifications(), by_path, config.worker)
        self._is_unfiltered = config.network and not has_notifications()
        self._calls: dict[int, syscall_handler.CallResources] = {}
        self._changeable = [Path(name).resolve() for name in config.writable if config.write]
        self._may_delete = config.delete
        granted = (
            grants.for_every_call(config, [skill, *needed], private, local)
            if landlock.abi()
            else {}
        )
        self._granted_shm = [path for path in granted if path.is_relative_to(shared_memory.FOLDER)]
        if landlock.abi() and not has_notifications():
            granted.setdefault(shared_memory.FOLDER, grants.SHARED_MEMORY)
        self._granted = set(granted)
        self._rules, self._fork_rules = _rules(granted), _rules(grants.for_a_fork(granted, private))

    def hides(self, path: Path, workspace: Path) -> bool:
        """Says whether a call is kept from `path`. Text such as `/v1/users` is no path."""
        top = Path(*path.parts[:2])
        if not self._granted or top.name in ("dev", "proc") or len(str(path)) > PATH_MAX:
            return False
        real = Path(os.path.realpath(path))
        reached = real.is_relative_to(workspace) or self._granted & {real, *real.parents}
        return not reached and os.path.lexists(top)

    def confine(self, workspace: Path | None, forks_calls: bool) -> list[int]:
        """Confines this process for good. With no workspace, Landlock is left to its forks.

        It returns the listener to pass to `handle_syscalls`, in a list that is empty if there is
        none.
        """
        if not SUPPORTED:
            return []
        syscall("prctl", NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        if workspace:
            # A domain can only narrow, so the warm parent's has to cover every call's.
            folder, pid = (workspace.parent, None) if forks_calls else (workspace, os.getpid())
            with self.ruleset(folder, pid) as rulesets:
                for fd in rulesets:
                    syscall("landlock_restrict_self", fd, 0)
        drop_capabilities()
        return seccomp.install(self._filter, has_notifications()) if self._filter else []

    @contextmanager
    def ruleset(
        self, workspace: Path, pid: int | None, for_a_fork: bool = False
    ) -> Iterator[list[int]]:
        """Yields one call's Landlock ruleset, in a list that is empty without Landlock."""
        if not landlock.abi():
            yield []
            return
        rules, opened = (self._fork_rules if for_a_fork else self._rules).copy(), []
        own = [(str(folder), landlock.OWN) for folder in own_folders(workspace)]
        try:
            for path, rights in (*own, (f"/proc/{pid or ''}", landlock.READ)):
                rules.append(landlock.folder_rule(path, rights))
                opened.append(rules[-1][0])
            opened.append(landlock.ruleset(rules, may_connect=self._is_unfiltered))
            yield opened[-1:]
        finally:
            for fd in opened:
                os.close(fd)

    @contextmanager
    def register_call(
        self, tree_id: int, workspace: Path, sockets: syscall_handler.SocketHandler | None
    ) -> Iterator[SharedMemory]:
        """Records which files a call may change. Its shared memory ends with the block."""
        memory = SharedMemory(tree_id, self._granted_shm)
        own = own_folders(workspace)
        areas = [MoveArea(own, True), MoveArea(self._changeable, self._may_delete)]
        folders = [*own, *self._changeable]
        self._calls[tree_id] = syscall_handler.CallResources(folders, areas, memory, sockets)
        try:
            yield memory
        finally:
            del self._calls[tree_id]
            memory.close()

    def handle_syscalls(self, listener: int) -> None:
        """Starts the thread that answers this listener's seccomp notifications."""
        threading.Thread(target=syscall_handler.serve, args=(listener, self._calls)).start()
