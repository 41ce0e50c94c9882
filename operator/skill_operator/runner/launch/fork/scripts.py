"""Runs a skill's scripts and commands. A Python script that has run before is forked.

Each script has a warm parent of its own, since their imports differ. It starts after the script's
first call, so that neither a pod's start nor that call waits for it. Idle parents live in the
memory of the slots that are free, and give way to calls.
"""

import math
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ...errors import Problem
from .. import shims
from ..context import LaunchContext
from ..launcher import Invocation
from ..process import CallProcess
from ..spawn import run_script
from .parent import WarmParent, request

MOST_PARENTS = 16
IDLE_BYTES = 16 << 20  # of the runner's own memory, which idle parents keep when no slot is free
EVICTED_SECONDS = 10  # so that scripts which take turns do not keep starting each other's parents
FAILED_SECONDS = 300
_DELAY_SECONDS = 0.003  # so that the first call's answer goes out before its parent starts


class _Script(NamedTuple):
    python: str
    file: str


class ScriptLauncher:
    def __init__(self, context: LaunchContext) -> None:
        self._context, self._pythons = context, _pythons(context)
        self._lock = threading.Lock()
        self._parents: dict[_Script, WarmParent] = {}  # the most recently used comes last
        self._running: list[WarmParent | None] = []  # each call's parent, or None if it is spawned
        self._warm_from: dict[_Script, float] = {}  # when each that has run may get a parent

    def run(
        self,
        invocation: Invocation,
        command: list[str],
        plain: list[str],
        stdin: bytes,
        workspace: Path,
        sent_files: bool,
    ) -> int:
        """Runs a command in a workspace that the call has filled, and returns its exit status.

        If the command is for bash, `plain` is the one program that bash would start, or empty.
        """
        context, script = self._context, self._script(plain)
        with self._slot(script, invocation) as process:
            if not process:
                return run_script(context, invocation, command, stdin, workspace, sent_files)
            with process, context.workspaces.home(workspace) as home:
                cwd = context.cwd(workspace, sent_files)
                variables = context.environment.per_call(home, invocation.variables)
                if plain != command:
                    program = context.environment.shims / plain[0]  # unless it is a whole path
                    variables |= {"PWD": str(cwd), "SHLVL": "0", "_": str(program)}
                message = request(cwd, variables, plain[2:])
                context.assign(process, workspace, invocation.traffic, message)
                return context.run_to_end(process, invocation, stdin)

    def _script(self, words: list[str]) -> _Script | None:
        """Returns the skill's script that the words run, if they run one with Python."""
        if len(words) > 1 and words[0] in self._pythons and words[1] in self._files:
            return _Script(self._pythons[words[0]], words[1])
        return None

    @cached_property
    def _files(self) -> set[str]:
        return {str(file) for file in self._context.skill.rglob("*")}

    @contextmanager
    def _slot(self, script: _Script | None, invocation: Invocation) -> Iterator[CallProcess | None]:
        """Makes room for a call, and yields a fork for it unless it must be spawned."""
        with self._lock:
            parent = self._parent(script, invocation.secrets) if script else None
            self._running.append(parent)
            self._make_room()
        try:
            process = self._fork(script, parent) if script and parent else None
            if parent and not process:
                with self._lock:
                    self._running[self._running.index(parent)] = None
                    parent = None
                    self._make_room()
            yield process
        finally:
            with self._lock:
                self._running.remove(parent)
                if script and script not in self._warm_from:
                    self._warm_from[script] = 0
                    self._parent(script, invocation.secrets)
                self._make_room()

    def _parent(self, script: _Script, secrets: dict[str, str]) -> WarmParent | None:
        """Returns the script's parent, which it starts if the time for that has come."""
        parent = self._parents.pop(script, None)
        if parent and parent.secrets != secrets:
            parent.stop()
            parent = None
        if not parent:
            if time.monotonic() < self._warm_from.get(script, math.inf):
                return None
            parent = WarmParent(self._context, *script, secrets, script=True)
            threading.Timer(_DELAY_SECONDS, self._load, (script, parent)).start()
        self._parents[script] = parent
        return parent

    def _load(self, script: _Script, parent: WarmParent) -> None:
        parent.load()
        with self._lock:
            if parent.difference or parent.problems:
                self._drop(script, parent, math.inf if parent.difference else FAILED_SECONDS)
            self._make_room()

    def _fork(self, script: _Script, parent: WarmParent) -> CallProcess | None:
        """Waits for a parent that is loading, since a fresh process would need the same imports."""
        if not parent.settled.wait(min(self._context.config.timeout_seconds / 10, 2)):
            return None
        process = parent.take()
        if not process and not (parent.difference or parent.problems):
            with self._lock:
                self._drop(script, parent, 0)
        return process

    def _make_room(self) -> None:
        """Stops the parents that have been idle longest, until each call can use its whole limit.

        A parent with a running fork takes no room, since its memory counts toward that call's.
        """
        config = self._context.config
        room = max(config.slots - len(self._running), 0) * config.memory_bytes + IDLE_BYTES
        idle = [each for each in self._parents.items() if each[1] not in self._running]
        held = count = 0
        for script, parent in reversed(idle):
            if held + parent.bytes <= room and count < MOST_PARENTS:
                held, count = held + parent.bytes, count + 1
            else:
                self._drop(script, parent, EVICTED_SECONDS)
        slots = math.ceil(max(held - IDLE_BYTES, 0) / config.memory_bytes)
        self._context.spares.reserve(slots, config.slots)

    def _drop(self, script: _Script, parent: WarmParent, seconds: float) -> None:
        """Stops a parent. Its script is spawned for that many seconds."""
        if self._parents.get(script) is parent:
            del self._parents[script]
            self._warm_from[script] = time.monotonic() + seconds
        parent.stop()


def _pythons(context: LaunchContext) -> dict[str, str]:
    """Returns the interpreter that each word starts, unless no script may be forked."""
    config, environment = context.config, context.environment
    # A parent must neither miss nor run what a call has put where Python looks as it starts.
    folders = [Path(folder) for folder in environment.shared["PYTHONPATH"].split(":")]
    if {"HOME", "PYTHONUSERBASE"} & config.env.keys() or any(
        folder.is_relative_to(volume) for folder in folders for volume in config.writable
    ):
        return {}
    try:
        own = context.programs.python_for("")
    except Problem:
        return {}
    names = () if "BASH_ENV" in environment.shared else shims.PYTHONS  # bash would run that file
    return {own: own} | {name: shutil.which(name, path=environment.path) or own for name in names}
