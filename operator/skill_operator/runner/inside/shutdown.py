"""Ends a forked call. Python's own shutdown takes longer than most calls, so it is the last resort.

It is skipped only when no thread, open file or finaliser is left that could show the difference.
A script may have replaced any function of a module, so those used here are taken before it runs.
"""

from __future__ import annotations

import _io
import ctypes
import sys
from _thread import _count
from gc import collect, get_objects, unfreeze
from os import _exit, listdir

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from typing import NoReturn

_flush_c_streams = ctypes.CDLL(None).fflush


def end(status: int) -> NoReturn:
    """Exits with the status. A negative one stands for an uncaught KeyboardInterrupt."""
    try:
        _flush(sys.stderr, sys.stdout)
        if threading := sys.modules.get("threading"):
            threading._shutdown()
        if atexit := sys.modules.get("atexit"):
            atexit._run_exitfuncs()
        if status >= 0 and leaves_nothing():
            _exit(status)
    except BaseException:
        pass  # The script has changed its process, or this is its child. Python copes with both.
    unfreeze()  # a cache of the parent's may refer to this call's objects
    if status < 0:
        sys.excepthook = lambda *_: None  # its traceback has been printed
        raise KeyboardInterrupt
    raise SystemExit(status)


def leaves_nothing() -> bool:
    """Flushes the standard streams, and says whether that is all there is to do."""
    # The one descriptor besides the standard ones is that of the listing.
    if _count() or len(listdir("/proc/self/fd")) != 4:  # noqa: PTH208
        return False
    if _has_finalisers():
        collect()
        if _has_finalisers():
            return False
    return flush()


def flush() -> bool:
    """Writes out all that has been printed, in Python and in C, and says whether that worked."""
    streams = sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__
    return _flush(*streams) and not _flush_c_streams(None)


def _flush(*streams: object) -> bool:
    """Writes out what the streams hold, and says whether that worked."""
    try:
        for stream in streams:
            stream.flush()  # type: ignore[attr-defined]
    except Exception:
        return False
    return True


def _has_finalisers() -> bool:
    # The parent's objects are frozen, so the collector lists only those of this call.
    objects = get_objects()
    kinds = {kind for kind in set(map(type, objects)) if hasattr(kind, "__del__")}
    return bool(kinds) and any(type(item) in kinds and not _is_closed(item) for item in objects)


def _is_closed(item: object) -> bool:
    try:
        return isinstance(item, _io._IOBase) and item.closed
    except ValueError:  # it has been detached from its buffer
        return True
