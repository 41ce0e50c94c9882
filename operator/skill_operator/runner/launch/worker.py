"""The runner's side of `isolation: worker`: one process takes each call in turn, until it fails."""

import marshal
import re
import socket
import threading
from contextlib import ExitStack, suppress

from ..errors import Problem
from ..inside import NUMBER
from ..inside.streams import OWN_END, OWN_START
from ..sandbox.workspace import Workspaces
from .fork import Launch, greeted
from .monitor import Requester

_SURVIVABLE = (0, 1, 75)
_OWN = re.compile(re.escape(OWN_START) + b"(.*?)" + re.escape(OWN_END), re.DOTALL)


class Worker:
    def __init__(
        self, launch: Launch, workspaces: Workspaces, seconds: float, memory_bytes: int
    ) -> None:
        self._launch, self._workspaces = launch, workspaces
        self._seconds, self._memory_bytes = seconds, memory_bytes
        self._turn = threading.Lock()
        self._resources = ExitStack()
        self._secrets: dict[str, str] | None = None  # those of the process, if one is running
        self._used = False  # the process has taken a call

    def start(self, secrets: dict[str, str]) -> list[Problem]:
        self._stop()
        keep = self._resources.enter_context
        self._channel, child_end = map(keep, socket.socketpair())
        with child_end:
            process = keep(self._launch(keep(self._workspaces.fresh()), secrets, child_end))
        self._watch, problems, _ = greeted(process, self._channel, self._memory_bytes)
        if problems:
            self._stop()
        else:
            self._secrets, self._used = secrets, False
            self._channel.settimeout(self._seconds)
            self._watch.drain()
        return problems

    def run(
        self, body: bytes, secrets: dict[str, str], variables: dict[str, str], client: Requester
    ) -> tuple[int, bytearray, bytearray]:
        """The call's exit status, its stdout and its stderr.

        After a first call, stderr holds only what the entrypoint's own thread wrote. All else may
        stem from an earlier caller's input.
        """
        with self._turn:
            stale = secrets != self._secrets or self._watch.ended()
            if stale and (problems := self.start(secrets)):
                raise problems[0]
            status = None
            try:
                job = marshal.dumps((variables, body), 4)
                status = self._exchange(NUMBER.pack(len(job)) + job, client)
                stderr = self._watch.stderr
                if self._used:
                    stderr = bytearray().join(_OWN.findall(stderr))
                self._used = True
                return status, self._watch.stdout, stderr
            finally:
                if status not in _SURVIVABLE:
                    self._stop()

    def _exchange(self, job: bytes, client: Requester) -> int:
        watch = self._watch
        watch.begin_again(self._seconds, client)
        with suppress(ConnectionError):
            self._channel.sendall(job)
            if watch.wait() == self._channel.fileno() and (said := self._channel.recv(NUMBER.size)):
                watch.drain()
                return int(NUMBER.unpack(said.ljust(NUMBER.size))[0])
        self._secrets = None
        return watch.until_gone(self._channel.fileno())

    def _stop(self) -> None:
        self._resources.close()
        self._secrets = None
