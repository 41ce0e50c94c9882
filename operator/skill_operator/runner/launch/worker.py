"""Runs all calls in one long-lived process, one after another, for `isolation: worker`.

The process's own code is `inside/worker.py`. It is replaced when it fails or a Secret changes.
"""

import marshal
import re
import threading
from contextlib import ExitStack, suppress

from ..errors import Problem
from ..inside import NUMBER
from ..inside.streams import OWN_END, OWN_START
from .context import LaunchContext
from .launcher import Invocation, Launcher
from .resident import start_resident

_SURVIVABLE = (0, 1, 75)  # the exit statuses of a success, a skill's error and a transient one
_OWN_OUTPUT = re.compile(re.escape(OWN_START) + b"(.*?)" + re.escape(OWN_END), re.DOTALL)


class WorkerLauncher(Launcher):
    def __init__(self, context: LaunchContext, command: list[str]) -> None:
        self._context, self._command = context, command
        self._seconds = context.config.timeout_seconds
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the process, if one is running
        self._used = False  # True once the process has taken a call

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        """Starts a new process, and returns the problems that it finds in the entrypoint."""
        self._stop()
        worker = start_resident(
            self._context, self._command, secrets, self._resources, forks_calls=False
        )
        self._channel, self._monitor = worker.channel, worker.monitor
        if worker.problems:
            self._stop()
        else:
            self._secrets, self._used = secrets, False
            self._channel.settimeout(self._seconds)
            self._monitor.drain()
        return worker.problems

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        with self._lock:
            if invocation.secrets != self._secrets or self._monitor.died_while_idle():
                problems = self.start(invocation.secrets)
                if problems:
                    raise problems[0]
            status = None
            try:
                status = self._exchange(invocation, stdin)
                invocation.stdout, invocation.stderr = self._monitor.stdout, self._own_stderr()
                self._used = True
                return status
            finally:
                if status not in _SURVIVABLE:
                    self._stop()

    def _exchange(self, invocation: Invocation, stdin: bytes) -> int:
        """Sends the call. Returns the status that the process reports, or with which it exits."""
        request = marshal.dumps((invocation.variables, stdin), 4)
        channel, monitor = self._channel, self._monitor
        monitor.begin_call(self._seconds, invocation)
        with suppress(ConnectionError):
            channel.sendall(NUMBER.pack(len(request)) + request)
            if monitor.wait() == channel.fileno():
                reply = channel.recv(NUMBER.size)
                if reply:
                    monitor.drain()
                    return int(NUMBER.unpack(reply.ljust(NUMBER.size))[0])
        self._secrets = None
        return monitor.wait_for_exit_ignoring(channel.fileno())

    def _own_stderr(self) -> bytearray:
        """Returns stderr, but after a first call only what the entrypoint's own thread wrote.

        All else may stem from an earlier caller's input.
        """
        if self._used:
            return bytearray().join(_OWN_OUTPUT.findall(self._monitor.stderr))
        return self._monitor.stderr

    def _stop(self) -> None:
        self._resources.close()
        self._secrets = None
