"""Decides whether a fork of this process behaves as a fresh one, after the imports have run."""

from __future__ import annotations

import _thread
import gc
import os
import sys

from . import CALL_HEADERS

_PER_CALL = {"HOME", "TMPDIR", *CALL_HEADERS.values()}
# These keep random state or threads in native code, where no check can see them.
_NATIVE_STATE = ("torch", "tensorflow", "jax", "grpc", "polars")
# They look up the home folder only to name a site-packages that no call has.
_HARMLESS_READERS = ("site", "sysconfig")


class ImportTracker:
    """Records what the imports in its `with` block do that forks would share."""

    def __enter__(self) -> ImportTracker:
        self._read: set[str] = set()
        self._descriptors = _descriptors()
        self._lookup = lookup = type(os.environ).__getitem__

        def recording_lookup(environ: os._Environ[str], name: str) -> str:
            if name in _PER_CALL and not _called_from(_HARMLESS_READERS):
                self._read.add(name)
            return lookup(environ, name)

        type(os.environ).__getitem__ = recording_lookup  # type: ignore[method-assign]
        return self

    def __exit__(self, *_: object) -> None:
        type(os.environ).__getitem__ = self._lookup  # type: ignore[method-assign]

    def spawn_reason(self) -> str | None:
        """Returns why calls must be spawned, or None if they can be forked."""
        if sys.platform != "linux":
            return "forking is safe only on Linux"
        gc.collect()
        if self._read:
            return f"an import read {min(self._read)}, which differs for each call"
        if len(sys._current_frames()) > 1 or _thread._count():
            return "an import started a thread"
        if _descriptors() != self._descriptors:
            return "an import left a file or socket open"
        if _maps_shared_memory():
            return "an import kept a semaphore or other shared memory"
        if _has_own_generator():
            return "an import made a random generator of its own"
        names = [name for name in _NATIVE_STATE if name in sys.modules]
        return f"{names[0]} does not survive a fork" if names else None


def reseed() -> None:
    """Gives a fork its own NumPy random state. The `random` module does this by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def _called_from(modules: tuple[str, ...]) -> bool:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
        if frame.f_globals.get("__name__") in modules:
            return True
    return False


def _descriptors() -> list[str]:
    return sorted(os.listdir("/proc/self/fd")) if sys.platform == "linux" else []  # noqa: PTH208


def _maps_shared_memory() -> bool:
    """Says whether shared memory is mapped, through which one fork could write to another."""
    with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123
        return b" /memfd:" in maps.read()


def _has_own_generator() -> bool:
    kinds, shared = [], []
    if random := sys.modules.get("random"):
        kinds.append(random.Random)
        shared.append(random._inst)
    if numpy_random := sys.modules.get("numpy.random"):
        kinds += [numpy_random.RandomState, numpy_random.Generator]
        shared.append(numpy_random.mtrand._rand)
    if not kinds:
        return False
    return any(
        issubclass(type(item), tuple(kinds))
        and type(item).__name__ != "SystemRandom"
        and not any(item is known for known in shared)
        for item in gc.get_objects()
    )
