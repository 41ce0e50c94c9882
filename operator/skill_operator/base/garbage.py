"""Keeps Python's garbage collector from stopping a process that holds a large cache for long."""

import gc
import time

_LONGEST_PAUSE_SECONDS = 0.03
_THAW_SECONDS = 3600


class PauseLimiter:
    """A callback for the collector. It leaves the survivors of a slow collection out of others.

    Those are still freed when the last reference goes. Only one that ends in a cycle stays, so
    about once an hour they are all looked at again.
    """

    def __init__(self) -> None:
        self._began, self._thaw_at = 0.0, time.monotonic() + _THAW_SECONDS

    def __call__(self, phase: str, about: dict[str, int]) -> None:
        if about["generation"] < 2:
            return
        if phase == "start":
            self._began = time.thread_time()
            if time.monotonic() > self._thaw_at:
                self._thaw_at = time.monotonic() + _THAW_SECONDS
                gc.unfreeze()
        elif time.thread_time() - self._began > _LONGEST_PAUSE_SECONDS:
            gc.freeze()


def limit_collection_pauses() -> None:
    gc.callbacks.append(PauseLimiter())
