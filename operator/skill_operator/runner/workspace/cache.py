"""Keeps the folders of recently used workspaces, so that the next call moves only what differs.

They use only the disk that running calls cannot claim, so they never get the pod evicted.
"""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..sandbox.workspace import CallFolders, remove
from .checkout import Checkout

KEEP_SECONDS = 60
_MOST_KEPT = 64
_MOST_ENTRIES = 40_000  # of all kept folders, since each entry takes the runner's memory


class CheckoutCache:
    def __init__(self, workspaces: CallFolders, slots: int, disk_limit: int) -> None:
        self._workspaces, self._free_slots, self._disk_limit = workspaces, slots, disk_limit
        self._kept: dict[str, tuple[Checkout, float]] = {}  # the oldest first
        self._in_use: set[str] = set()
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    @contextmanager
    def room_for_a_call(self, workspace: str | None) -> Iterator[None]:
        """Frees a whole disk limit. The call's own workspace stays, as it counts toward that."""
        with self._lock:
            self._free_slots -= 1
            self._evict(sparing=workspace)
        try:
            yield
        finally:
            with self._lock:
                self._free_slots += 1

    @contextmanager
    def checkout(self, workspace: str) -> Iterator[Checkout]:
        """Yields a workspace's kept folder, or an empty one. One call has it at a time."""
        with self._lock:
            # A workspace has the same path in every pod, so that a path which a script printed
            # stays right. Only a call that overlaps another gets a different one.
            is_first = workspace not in self._in_use
            self._in_use.add(workspace)
            kept = self._kept.pop(workspace, None)
        if not is_first:
            with self._workspaces.fresh() as folder:
                yield Checkout(workspace, folder)
            return
        folder = self._workspaces.root / hashlib.sha256(workspace.encode()).hexdigest()[:20]
        checkout = kept[0] if kept else Checkout(workspace, folder)
        try:
            if not kept:
                folder.mkdir(0o700)
            yield checkout
        finally:
            is_kept = checkout.reusable and checkout.disk_bytes <= self._disk_limit
            if not is_kept:
                remove(folder)
            with self._lock:
                self._in_use.remove(workspace)
                if is_kept:
                    self._kept[workspace] = checkout, time.monotonic()
                    self._start_timer()

    def _evict(self, sparing: str | None = None) -> None:
        others = [kept for name, kept in self._kept.items() if name != sparing]
        while others and (
            len(others) > _MOST_KEPT
            or others[0][1] + KEEP_SECONDS <= time.monotonic()
            or sum(len(each.entries) for each, _ in others) > _MOST_ENTRIES
            or sum(each.disk_bytes for each, _ in others) > self._free_slots * self._disk_limit
        ):
            oldest, _ = others.pop(0)
            del self._kept[oldest.workspace]
            remove(oldest.tree.root)

    def _start_timer(self) -> None:
        if self._kept and not self._timer:
            _, kept_at = next(iter(self._kept.values()))
            self._timer = threading.Timer(kept_at + KEEP_SECONDS - time.monotonic(), self._expire)
            self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            self._timer = None
            self._evict()
            self._start_timer()
