"""Finds out whether a fork of this process behaves as a fresh one, and renews what it can."""

# ruff: noqa: PTH123, PTH208
from __future__ import annotations

import _thread
import builtins
import gc
import io
import os
import select
import sys
import time
from importlib.machinery import PathFinder, SourceFileLoader

from . import CALL_HEADERS, entrypoint, imports
from .watching import Watched, restore_copies

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_PER_CALL = {"HOME", "TMPDIR", "PWD", *CALL_HEADERS.values()}
# These keep random state or threads in native code, where no check can see them.
_NATIVE_STATE = ("torch", "tensorflow", "jax", "grpc", "polars")
# What these look up or run is the same in every call, or else `adopt` renews it.
_HARMLESS = {
    "site",
    "sysconfig",
    "platform",
    "ctypes.util",
    "uuid",
    "multiprocessing.process",
    "rich",
}
# Functions of `os`. `subprocess` makes a pipe before it starts a program.
_READS = ("stat", "lstat", "access", "listdir", "scandir", "getcwd")
_WRITES = ["mkdir", "rmdir", "remove", "unlink", "rename", "replace", "link", "symlink"]
_WRITES += ["chdir", "chmod", "utime", "truncate"]
_STARTS = ("system", "pipe", "posix_spawn", "fork", "execv", "execve")
# Code with one of these words could see the parent's frames below its own, or its command line.
_INTROSPECTION = b"""print_stack format_stack extract_stack walk_stack inspect.stack getouterframes
    f_back stack_info stacklevel excepthook getrecursionlimit faulthandler
    cmdline /environ""".split()
# Standard modules that another imports only when it is used, which is in nearly every call.
_COMPANIONS = {"argparse": ("shutil", "locale")}


class ImportTracker:
    """Loads imports in its `with` block, and notes the first thing they do that forks would share.

    `give_up` is told at once. It is set for a script, whose arguments also differ for each call.
    """

    def __init__(
        self,
        path: list[str],
        most_imports: int,
        volumes: list[str],
        give_up: Callable[[str], None] | None,
    ) -> None:
        self.difference: str | None = None
        self.safe_imports = 0  # those that came before the difference
        self._path, self._most_imports, self._give_up = path, most_imports, give_up
        self._volumes = tuple(f"{volume.rstrip('/')}/" for volume in volumes)
        self._is_loading = False
        self._asked_for: set[str] = set()

    def __enter__(self) -> ImportTracker:
        # An import that reads stdin takes this byte.
        read, write = os.pipe()
        os.write(write, b"\n")
        os.dup2(read, 0)
        os.close(write)
        os.close(read)
        self._descriptors, self._own_path = _descriptors(), sys.path[:]
        self._argv = sys.argv
        source_loader = next(each for each in SourceFileLoader.__mro__ if "get_code" in vars(each))
        self._watched = [
            Watched(type(os.environ), "__getitem__", lambda _, name: self._variable(name)),
            Watched(source_loader, "get_code", self._module, of_result=True),
            Watched(os, "open", self._open),
            *(Watched(module, "open", self._open) for module in (builtins, io)),
            *(Watched(os, name, self._file) for name in _READS),
            *(Watched(os, name, self._write) for name in _WRITES),
            *(Watched(os, name, lambda *_, **__: self._did("ran a program")) for name in _STARTS),
        ]
        if self._give_up:
            del sys.argv
            sys.__getattr__ = self._attribute_of_sys  # type: ignore[method-assign]
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *_: object) -> None:
        for watched in self._watched:
            watched.restore()
        restore_copies()
        sys.meta_path.remove(self)
        vars(sys).pop("__getattr__", None)
        vars(sys).setdefault("argv", self._argv)

    def load(self, name: str, members: list[str]) -> bool:
        """Imports a module, unless enough have been loaded. It says which it did."""
        if self.safe_imports == self._most_imports:
            return False
        modules, users_of_main = len(sys.modules), _users_of_main()
        self._is_loading = True
        try:
            imports.load(name, members)
        except BaseException:
            if len(sys.modules) != modules:  # a second try would not start from the same place
                self._note(f"{name} failed halfway")
            raise
        finally:
            self._is_loading = False
        if _users_of_main() > users_of_main:
            self._note("an import kept `__main__`")
        if not self.difference and len(sys.modules) != modules:
            self._note(self._left_behind())
        if not self.difference:
            self.safe_imports += 1
        return True

    def load_companions(self, sources: Iterable[bytes]) -> None:
        if any(b"sys.path" in source for source in sources):
            return
        for name in _COMPANIONS.keys() & sys.modules.keys():
            for companion in _COMPANIONS[name]:
                self.load(companion, [])

    def _note(self, difference: str | None) -> None:
        if difference and not self.difference:
            self.difference = difference
            if self._give_up:
                self._give_up(difference)

    def _did(self, what: str) -> None:
        if self._is_loading and not _called_from(_HARMLESS):
            self._note(f"an import {what}")

    def _variable(self, name: str) -> None:
        if name in _PER_CALL:
            self._did(f"read {name}, which differs for each call")

    def _attribute_of_sys(self, name: str) -> list[str]:
        if name != "argv":
            raise AttributeError(f"module 'sys' has no attribute {name!r}")
        self._did("read the arguments")
        return self._argv

    def _file(self, path: Any = ".", *_: object, writes: bool = False, **__: object) -> None:
        name = os.fsdecode(path) if hasattr(path, "__fspath__") or type(path) is bytes else path
        if not isinstance(name, str) or name.startswith("<") or name == os.devnull:
            return
        if writes:
            self._did("changed a file")
        elif not name.startswith("/"):
            self._did("looked in the current folder")
        elif f"{name}/".startswith(self._volumes):
            self._did("read from a volume")

    def _write(self, *arguments: object, **options: object) -> None:
        self._file(*(arguments or options.values()), writes=True)

    def _open(self, *arguments: Any, **options: Any) -> None:
        """Takes the arguments of `open` or of `os.open`."""
        named = dict(zip(("file", "how"), arguments), **options)  # noqa: B905 (Python 3.9)
        how = named.get("how", named.get("flags", named.get("mode", "r")))
        writes = set(how) & set("wax+") if type(how) is str else how & (os.O_ACCMODE | os.O_CREAT)
        self._file(named.get("file", named.get("path")), writes=bool(writes))

    def find_spec(self, name: str, *_: object) -> None:
        """Notes each module that is asked for, as a finder that finds none."""
        if self._is_loading:
            self._asked_for.add(name)
            if name in _NATIVE_STATE and PathFinder.find_spec(name):
                self._note(f"{name} does not survive a fork")

    def _module(self, code: Any) -> None:
        """Looks at a module's code just before it runs."""
        self._file(code.co_filename)
        names = code.co_names
        if "seed" in names and "random" in names and "SystemRandom" not in names:
            self._did("seeded a random generator")  # which a fork would undo
        if "_socket" in names and "_GLOBAL_DEFAULT_TIMEOUT" in names:  # this is `socket`
            dial = lambda *_, **__: self._did("used the network")  # noqa: E731
            self._watched.append(Watched(__import__("_socket"), "getaddrinfo", dial))

    def _left_behind(self) -> str | None:
        """Looks at the state of the process, and at the objects that are new since it last did."""
        if sys.platform != "linux":
            return None
        gc.collect()
        if names := entrypoint.shadowed(self._path, self._asked_for - sys.modules.keys()):
            return f"the skill has a module named {names[0]}, which an import looks for"
        if sys.path[: len(self._own_path)] != self._own_path:
            return "an import reordered sys.path"
        if len(sys._current_frames()) > 1 or _thread._count() or _has_native_threads():
            return "an import started a thread"
        if _descriptors() != self._descriptors:
            return "an import left a file or socket open"
        if not _has_input():
            return "an import read stdin"
        if _maps_shared_memory():
            return "an import kept a semaphore or other shared memory"
        if _has_own_generator():
            return "an import made a random generator of its own"
        gc.freeze()
        return None


def difference_at_start(path: list[str]) -> str | None:
    """Returns how a fork would differ from a fresh process even with no import loaded."""
    if sys.platform != "linux":
        return "forking is safe only on Linux"
    if not all(folder.startswith("/") for folder in os.environ["PYTHONPATH"].split(":")):
        return "PYTHONPATH names a folder in the workspace"
    if names := entrypoint.shadowed(path):
        return f"the skill has a module named {names[0]}, as Python has"
    return None


def difference_for_script(sources: Iterable[bytes]) -> str | None:
    """Returns how a script could tell a fork from `python FILE`. An entrypoint never runs so."""
    if getattr(sys.flags, "safe_path", False):
        return "PYTHONSAFEPATH is set"
    for source in sources:
        for word in _INTROSPECTION:
            if word in source:
                return f"the script mentions {word.decode()}"
    return None


def reseed() -> None:
    """Gives a fork its own random state. The `random` module does this by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)


def adopt(variables: dict[str, str], argv: list[str]) -> None:
    """Sets a call's variables, and renews what common modules noted as they were imported."""
    old_home = os.environ["HOME"]
    os.environ.update(variables)
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = [sys.executable, *argv]
    site = vars(sys.modules["site"])
    for name in ("USER_BASE", "USER_SITE"):
        site[name] = site[name] and site[name].replace(old_home, os.environ["HOME"])
    if process := sys.modules.get("multiprocessing.process"):
        vars(process)["ORIGINAL_DIR"] = os.getcwd()  # noqa: PTH109
    if hasattr(rich := sys.modules.get("rich"), "_IMPORT_CWD"):
        vars(rich)["_IMPORT_CWD"] = os.getcwd()  # noqa: PTH109
    if logging := sys.modules.get("logging"):
        in_nanoseconds = isinstance(logging._startTime, int)
        vars(logging)["_startTime"] = time.time_ns() if in_nanoseconds else time.time()


def _called_from(modules: set[str]) -> bool:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
        if frame.f_globals.get("__name__") in modules:
            return True
    return False


def _users_of_main() -> int:
    return sys.getrefcount(sys.modules["__main__"]) - ("__mp_main__" in sys.modules)


def _descriptors() -> list[str]:
    return sorted(os.listdir("/proc/self/fd")) if sys.platform == "linux" else []


def _has_input() -> bool:
    poll = select.poll()
    poll.register(0, select.POLLIN)
    return any(events & select.POLLIN for _, events in poll.poll(0))


def _has_native_threads() -> bool:
    """Says whether a library has threads that a fork would lack, and does not deal with that."""
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    if not (pid := os.fork()):  # OpenBLAS stops its threads now, and starts them when needed
        os._exit(0)
    os.waitpid(pid, 0)
    for task in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{task}/stat", "rb") as stat:
                name, _, fields = stat.read().rpartition(b") ")
        except OSError:
            continue
        is_exiting = int(fields.split()[6]) & 4
        if int(task) != os.getpid() and not is_exiting and b"jemalloc" not in name:
            return True
    return False


def _maps_shared_memory() -> bool:
    """Says whether shared memory is mapped, through which one fork could write to another."""
    with open("/proc/self/maps", "rb") as maps:
        text = maps.read()
    return b" /memfd:" in text or b" /dev/zero" in text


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
