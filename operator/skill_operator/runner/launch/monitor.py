"""Feeds a running process, collects what it prints, and holds it to its limits."""

import os
import select
import time
from collections.abc import Callable
from typing import NamedTuple

from ..call import stdout
from ..errors import OUTPUT_LIMIT, CallError, CallErrorKind, Disconnected, too_large
from ..sandbox import process_tree
from .process import CallProcess

PROCESS_LIMIT = 256
THREAD_LIMIT = 2048
# Memory is measured rather than capped, since Node, OpenBLAS and threads reserve far more than
# they use. The next look comes before a call could use up its room at this many bytes a second.
FASTEST_GROWTH = 8 << 30
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.002, 0.025


class Requester(NamedTuple):
    """Whoever waits for a call: `events` on `fd` cancel it."""

    fd: int
    events: int
    progress: Callable[[bytes], None] | None

    @classmethod
    def until_readable(cls, fd: int, progress: Callable[[bytes], None]) -> "Requester":
        return cls(fd, select.POLLIN, progress)

    def pause(self, seconds: float) -> None:
        poll = select.poll()
        poll.register(self.fd, self.events)
        if poll.poll(seconds * 1000):
            raise Disconnected


class ProcessMonitor:
    def __init__(
        self,
        process: CallProcess,
        seconds: float,
        memory_bytes: int,
        client: Requester | None = None,
    ) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._process, self._seconds, self._memory_bytes = process, seconds, memory_bytes
        self._client = client
        self._open = {process.stdout.fileno(): self.stdout, process.stderr.fileno(): self.stderr}
        self._stdin, self._stdout = process.stdin.fileno(), process.stdout.fileno()
        self._unsent, self._forwarded = memoryview(b""), 0
        self._next_check = time.monotonic() + _interval(memory_bytes)
        self._poll = select.poll()
        for fd in (*self._open, process.exit.fileno()):
            self._poll.register(fd, select.POLLIN)
        if client:
            self._poll.register(client.fd, client.events)

    def until_exit(self, stdin: bytes) -> int:
        """The exit status, negative for a signal. Whatever the process left running is killed."""
        self.until_ready(stdin)
        return self._status()

    def until_ready(self, stdin: bytes, also: int | None = None) -> None:
        """Return when the process has ended, or when `also` can be read."""
        if also is not None:
            self._poll.register(also, select.POLLIN)
        os.set_blocking(self._stdin, False)
        self._poll.register(self._stdin, select.POLLOUT)
        self._unsent = self._feed(memoryview(stdin))
        self.wait()

    def until_gone(self, ignored: int) -> int:
        self._poll.unregister(ignored)
        self.wait()
        return self._status()

    def begin_again(self, seconds: float, client: Requester) -> None:
        """For a worker's next call, after `ended`."""
        self.stdout, self.stderr, self._forwarded = bytearray(), bytearray(), 0
        self._open = {fd: self.stdout if fd == self._stdout else self.stderr for fd in self._open}
        self._seconds, self._client = seconds, client
        self._poll.register(client.fd, client.events)

    def ended(self) -> bool:
        """Whether an idle worker has died. It also clears the pipes of what it has printed."""
        if self._client:
            self._poll.unregister(self._client.fd)
            self._client = None
        return any(fd not in self._open or not os.read(fd, 1 << 20) for fd, _ in self._poll.poll(0))

    def wait(self) -> int:
        """Returns the descriptor that ended the wait."""
        now = time.monotonic()
        deadline = now + self._seconds
        while True:
            if now >= self._next_check:
                self._next_check = now + _interval(self._check_limits())
            for fd, _ in self._poll.poll(max(min(deadline, self._next_check) - now, 0) * 1000):
                if fd in self._open:
                    self._read(fd)
                elif self._client and fd == self._client.fd:
                    raise Disconnected
                elif self._unsent and fd == self._stdin:
                    self._unsent = self._feed(self._unsent)
                else:
                    return fd
            now = time.monotonic()
            if now >= deadline:
                raise CallError(
                    CallErrorKind.TIMEOUT, f"The skill did not finish in {self._seconds:g} s."
                )

    def drain(self) -> None:
        """Read what is left in the pipes."""
        while self._open and (ready := self._open.keys() & dict(self._poll.poll(0))):
            self._read(ready.pop())
        self._forward_lines(len(self.stdout))

    def _status(self) -> int:
        status = self._process.status()
        self._process.kill()
        self.drain()
        if self._process.failure:
            raise self._process.failure
        return status

    def _feed(self, unsent: memoryview) -> memoryview:
        pipe = self._process.stdin
        try:
            unsent = unsent[pipe.write(unsent) or 0 :]
        except BrokenPipeError:  # a skill need not read its input
            unsent = unsent[:0]
        if not unsent:
            self._poll.unregister(pipe)
            pipe.close()
        return unsent

    def _read(self, fd: int) -> None:
        printed, piece = self._open[fd], os.read(fd, 1 << 16)
        printed += piece
        if not piece:
            self._poll.unregister(fd)
            del self._open[fd]
        elif len(printed) > OUTPUT_LIMIT:
            raise too_large("stdout" if printed is self.stdout else "stderr")
        elif printed is self.stdout and b"\n" in piece:
            self._forward_lines(printed.rfind(b"\n") + 1)

    def _forward_lines(self, end: int) -> None:
        if self._client and self._client.progress:
            lines, self._forwarded = self.stdout[self._forwarded : end], end
            if events := stdout.events(bytes(lines)):
                self._client.progress(events)

    def _check_limits(self) -> int:
        members = process_tree.members(self._process.tree_id)
        if len(members) > PROCESS_LIMIT:
            raise CallError(
                CallErrorKind.CRASHED, f"The skill started more than {PROCESS_LIMIT} processes."
            )
        shared = self._process.shared_memory
        files = shared.sizes(members) if shared else {}
        used, threads = process_tree.usage(members, self._memory_bytes, files)
        if threads > THREAD_LIMIT:
            raise CallError(
                CallErrorKind.CRASHED, f"The skill started more than {THREAD_LIMIT} threads."
            )
        if used > self._memory_bytes:
            limit = f"{self._memory_bytes / (1 << 20):g} MiB"
            raise CallError(
                CallErrorKind.OUT_OF_MEMORY, f"The skill passed its memory limit of {limit}."
            )
        return self._memory_bytes - used


def _interval(headroom: int) -> float:
    return min(max(headroom / FASTEST_GROWTH, SHORTEST_INTERVAL), LONGEST_INTERVAL)
