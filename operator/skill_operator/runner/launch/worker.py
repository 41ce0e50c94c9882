"""Runs all calls in one long-lived process, one after another, for `isolation: worker`.

The process's own code is `inside/worker.py`. It is replaced when it fails or a Secret changes.
Between the runner's calls, `server/handover.py` may lend it gateways' connections.
An example with mocks has a process to itself, so that no real call meets what it kept of them.
"""

import re
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..errors import CallError, CallErrorKind, Disconnected, Problem, timed_out
from ..inside import NUMBER, frames
from ..inside.streams import OWN_END, OWN_START
from .context import LaunchContext
from .launcher import Cancellation, Invocation, Launcher
from .resident import Resident

if TYPE_CHECKING:
    from ..network.traffic import CallTraffic

_SURVIVABLE = (0, 1, 75)  # the exit statuses of a success, a skill's error and a transient one
_IDLE_CHECK_SECONDS = 0.25
_OWN_OUTPUT = re.compile(re.escape(OWN_START) + b"(.*?)" + re.escape(OWN_END), re.DOTALL)


class WorkerUnfit(Exception):
    """The process takes no turn before a call has come through the runner, which may replace it."""


@dataclass
class BegunCall(Launcher):
    """How a gateway's call has ended in a worker. It stands in for the first try of that call."""

    ending: int | CallError
    stdout: bytearray
    stderr: bytearray
    began: float | None = None

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        invocation.stdout, invocation.stderr = self.stdout, self.stderr
        if isinstance(self.ending, CallError):
            raise self.ending
        return self.ending


class WorkerLauncher(Launcher):
    def __init__(self, context: LaunchContext, command: list[str]) -> None:
        self._context, self._command = context, command
        self._seconds = context.config.timeout_seconds
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the process, if one is running
        self._used = False  # True once the process has taken a call
        self._recalling = threading.Lock()
        self._can_recall = False
        threading.Thread(target=self._watch_between_calls, daemon=True).start()

    def start(self, secrets: dict[str, str], traffic: "CallTraffic | None" = None) -> list[Problem]:
        """Starts a new process, and returns the problems that it finds in the entrypoint."""
        self._stop()
        self._sockets = self._context.sockets(traffic)
        worker = Resident(
            self._context, self._command, secrets, self._resources, self._sockets, forks_calls=False
        )
        worker.wait_for_report()
        self._channel, self._monitor = worker.channel, worker.monitor
        if worker.problems:
            self._stop()
        else:
            self._secrets, self._used = secrets, False
            self._channel.settimeout(self._seconds)
            self._monitor.drain()
        return worker.problems

    def run(self, invocation: Invocation, stdin: bytes) -> int:
        traffic = invocation.traffic
        is_mocked = bool(traffic and traffic.mocks is not None)
        with self._lock:
            if is_mocked or invocation.secrets != self._secrets or self._monitor.died_while_idle():
                with invocation.meter.starting_worker() if invocation.meter else nullcontext():
                    problems = self.start(invocation.secrets, traffic)
                if problems:
                    raise problems[0]
            if self._sockets and traffic:
                self._sockets.traffic = traffic
            status = None
            try:
                self._monitor.begin_call(self._seconds, invocation)
                with suppress(ConnectionError):
                    self._channel.sendall(frames.call(0, invocation.variables, stdin))
                status = self._status()
                invocation.stdout = self._monitor.stdout
                return status
            finally:
                invocation.stderr = self._own_stderr()  # also for the log of a call past a limit
                self._used = True
                if is_mocked or status not in _SURVIVABLE:
                    self._stop()
                elif self._sockets and (network := self._context.network):
                    network.take_reports()
                    self._sockets.traffic = network.traffic(None)

    def lend(
        self, fds: list[int], cancellation: Cancellation, is_wanted: Callable[[], bool]
    ) -> BegunCall | None:
        """Gives the process a turn with gateways' connections. Returns a call that it left open.

        The runner's own clock and measurements hold the turn to the limits of one call. It ends
        early on `recall`, or if `is_wanted` says that a recall has come too soon.
        """

        def limit_stderr(printed: bytearray) -> None:
            if len(printed) > frames.LONGEST:  # or many calls' logs would pass the limit of one
                self.recall()

        with self._lock:
            try:
                is_current = self._context.environment.secrets() == self._secrets
            except Problem:
                is_current = False
            if not (is_current and self._used):
                raise WorkerUnfit
            if self._monitor.died_while_idle():
                self._stop()
                raise WorkerUnfit
            invocation = Invocation(cancellation, {}, on_stderr=limit_stderr)
            self._monitor.begin_call(self._seconds + frames.TURN_SECONDS, invocation)
            ending = self._take_turn(fds, is_wanted)
            if ending == frames.TURN_OVER:
                return None
            if ending not in _SURVIVABLE:
                self._stop()
            return BegunCall(ending, self._monitor.stdout, self._own_stderr())

    def distrust(self) -> None:
        """Ends a process that may still work on a call which it has reported as over."""
        self.recall()
        with self._lock:
            self._stop()

    def recall(self) -> None:
        """Ends the process's turn, if it has one, as soon as its present call is over."""
        with self._recalling, suppress(OSError):
            if self._can_recall:
                self._can_recall = False
                self._channel.sendall(frames.HEAD.pack(frames.RECALL, 0))

    def _take_turn(self, fds: list[int], is_wanted: Callable[[], bool]) -> int | CallError:
        try:
            with suppress(ConnectionError):
                self._channel.sendall(frames.HEAD.pack(frames.TURN, 0))
                socket.send_fds(self._channel, [b"!"], fds)
            self._can_recall = True
            if is_wanted():
                self.recall()
            return self._status()
        except CallError as error:
            return timed_out(self._seconds) if error.kind == CallErrorKind.TIMEOUT else error
        except (Disconnected, OSError):
            return CallError(CallErrorKind.CRASHED, "The runner had to end the worker.")
        finally:
            with self._recalling:
                self._can_recall = False

    def _status(self) -> int:
        """Returns the status that the process reports, or with which it exits."""
        channel, monitor = self._channel, self._monitor
        with suppress(ConnectionError):
            if monitor.wait() == channel.fileno() and (reply := channel.recv(NUMBER.size)):
                monitor.drain()
                return int(NUMBER.unpack(reply.ljust(NUMBER.size))[0])
        self._secrets = None
        return monitor.wait_for_exit_ignoring(channel.fileno())

    def _watch_between_calls(self) -> None:
        """Holds an idle process to its limits, since it may work on after it has reported."""
        while True:
            time.sleep(_IDLE_CHECK_SECONDS)
            if self._lock.acquire(blocking=False):
                try:
                    if self._secrets is not None:
                        self._monitor.check_limits()
                except CallError:
                    self._stop()
                except OSError:  # such as a lack of descriptors, which must not end this thread
                    pass
                finally:
                    self._lock.release()

    def _own_stderr(self) -> bytearray:
        """Returns stderr, but after a first call only what the entrypoint's own thread wrote.

        All else may stem from an earlier caller's input.
        """
        if self._used:
            of_last_call = self._monitor.stderr.rpartition(frames.NEXT_CALL)[2]
            return bytearray().join(_OWN_OUTPUT.findall(of_last_call))
        return self._monitor.stderr

    def _stop(self) -> None:
        self._resources.close()
        self._secrets = None
