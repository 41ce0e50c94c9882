"""The warm parent: it loads the imports of an entrypoint or a script once, and forks each call.

Its arguments are `script` or `typed`, the most imports to load, and the folders whose files may
change between two calls.
"""

from __future__ import annotations

import _socket
import gc
import marshal
import os
import sys
from types import CodeType

from . import entrypoint, forking, freshness, shutdown, startup_report
from .imports import Imports

_NOTHING = compile("", "", "exec")
# What lies below a script on the stack. Before Python 3.11, the call to `exec` counts too.
_DEPTH = 3 if sys.hexversion >= 0x030B0000 else 4


def main(file: str, path: list[str]) -> None:
    kind, most_imports, *volumes = sys.argv[4:]
    is_script = kind == "script"
    channel = _socket.socket(fileno=3)
    os.set_inheritable(3, False)
    code = _load(channel, file, path, is_script, int(most_imports), volumes)
    if is_script:
        sys.setrecursionlimit(sys.getrecursionlimit() + _DEPTH)
    for _ in range(10):  # Python's caches fill as code first runs, and each fork would copy them
        _prefault(file)
    gc.collect()
    gc.freeze()
    fd = forking.fork_on_demand(channel)

    _prefault(file)
    cwd, variables, arguments = forking.enter_call(fd)
    os.chdir(cwd)
    arguments = [os.fsdecode(argument) for argument in arguments]
    freshness.adopt(variables, [file, *arguments])
    shutdown.end(entrypoint.run(file, code, arguments, is_script))


def _load(
    channel: _socket.socket,
    file: str,
    path: list[str],
    is_script: bool,
    most_imports: int,
    volumes: list[str],
) -> CodeType:
    """Loads the imports and reports on them. It returns the file's code, or else exits."""

    def give_up(difference: str) -> None:
        """A script's imports need no check, so it stops before one can have its effect."""
        os.write(3, startup_report([], difference, tracker.safe_imports))
        os._exit(0)

    sys.argv[:] = [file]
    entrypoint.new_main(file)
    if not is_script:
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    before, for_good = len(sys.path), freshness.difference_at_start(path)
    if is_script and for_good:
        most_imports = 0
    tracker = freshness.ImportTracker(path, most_imports, volumes, give_up if is_script else None)
    with tracker:
        imports = Imports(file, path, tracker.load)
        if is_script:
            tracker.load_companions(imports.sources.values())
            for_good = for_good or freshness.difference_for_script(imports.sources.values())
    shutdown.flush()
    safe_imports = None if for_good else tracker.safe_imports
    difference = for_good or tracker.difference
    channel.sendall(startup_report(imports.problems, difference, safe_imports))
    if imports.problems or difference:
        os._exit(0)
    sys.path[:] = path + sys.path[before:]
    for folder in [folder for folder, finder in sys.path_importer_cache.items() if not finder]:
        del sys.path_importer_cache[folder]  # a call may yet make it, on a volume
    return entrypoint.load(file)


def _prefault(file: str) -> None:
    """Runs an empty call, so that the fork takes its page faults while it is still idle."""
    freshness.reseed()
    freshness.adopt({"HOME": os.environ["HOME"]}, [file])
    entrypoint.run(file, marshal.loads(marshal.dumps(_NOTHING)))
    shutdown.leaves_nothing()
