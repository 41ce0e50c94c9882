"""Feeds a running process, collects what it prints, and holds it to its limits."""

import fcntl
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress

from ..errors import OUTPUT_LIMIT, CallError, CallErrorKind, Disconnected, timed_out, too_large
from ..sandbox import process_tree
from .launcher import Invocation
from .process import CallProcess

PROCESS_LIMIT = 256
THREAD_LIMIT = 2048
SPILL_BYTES = 128 << 10  # so much fits a run's result, even if JSON escapes every byte
# Memory is measured rather than capped, since Node, OpenBLAS and threads reserve far more than
# they use. The next check comes before a call could reach its limit at this many bytes a second.
FASTEST_GROWTH = 8 << 30
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.002, 0.025
WATCH_INTERVAL = 0.001  # between two looks at a call whose peak memory is asked for
_PIPE_BYTES, _WIDE_PIPE_BYTES = 64 << 10, 1 << 20


class ProcessMonitor:
    def __init__(
        self,
        process: CallProcess,
        seconds: float,
        memory_bytes: int,
        invocation: Invocation | None = None,
    ) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._process, self._seconds, self._memory_bytes = process, seconds, memory_bytes
        self._invocation = invocation
        self._stdin_fd, self._stdout_fd = process.stdin.fileno(), process.stdout.fileno()
        # The output pipes that are still open, each with its buffer.
        self._pipes = {self._stdout_fd: self.stdout, process.stderr.fileno(): self.stderr}
        self._unsent = memoryview(b"")
        self._widened: set[int] = set()
        self._forwarded = 0  # how much of stdout the invocation has been given
        self._next_check = time.monotonic() + _interval(memory_bytes)
        self._poll = select.poll()
        for fd in (*self._pipes, process.exit.fileno()):
            self._poll.register(fd, select.POLLIN)
        if invocation:
            self._poll.register(invocation.cancellation.fd, invocation.cancellation.events)

    def wait_for_exit(self, stdin: bytes) -> int:
        """Returns the exit status, negative for a signal, and kills what is left running."""
        self._start_feeding(stdin)
        self.wait()
        return self._finish()

    def wait_for_message(self, channel: int) -> None:
        """Waits until a resident process has written to its channel, or has exited."""
        self._poll.register(channel, select.POLLIN)
        self._start_feeding(b"")
        self.wait()

    def wait_for_exit_ignoring(self, channel: int) -> int:
        """Returns the exit status of a worker whose channel has closed."""
        self._poll.unregister(channel)
        self.wait()
        return self._finish()

    def begin_call(self, seconds: float, invocation: Invocation) -> None:
        """Starts over for a worker's next call. `died_while_idle` must come between two calls."""
        self.stdout, self.stderr, self._forwarded = bytearray(), bytearray(), 0
        for fd in self._pipes:
            self._pipes[fd] = self.stdout if fd == self._stdout_fd else self.stderr
        self._seconds, self._invocation = seconds, invocation
        self._poll.register(invocation.cancellation.fd, invocation.cancellation.events)

    def died_while_idle(self) -> bool:
        """Says whether a worker has died since its last call, and discards what it has printed."""
        if self._invocation:
            self._poll.unregister(self._invocation.cancellation.fd)
            self._invocation = None
        if self._process.failure:  # it has been killed, though its pipes may not have closed yet
            return True
        for fd, _ in self._poll.poll(0):
            if fd not in self._pipes:
                return True
            discarded = os.read(fd, 1 << 20)
            if not discarded:
                return True
        return False

    def wait(self) -> int:
        """Serves the pipes until the exit socket or the channel is readable, and returns which."""
        now = time.monotonic()
        deadline = now + self._seconds
        meter = self._invocation.meter if self._invocation else None
        memory = meter.memory if meter else None
        while True:
            if now >= self._next_check:
                self._next_check = now + _interval(self.check_limits())
            timeout = max(min(deadline, self._next_check) - now, 0)
            if memory:
                self._watch(memory)
                timeout = min(timeout, WATCH_INTERVAL)
            for fd, _ in self._poll.poll(timeout * 1000):
                if fd in self._pipes:
                    self._read(fd)
                elif self._invocation and fd == self._invocation.cancellation.fd:
                    raise Disconnected
                elif self._unsent and fd == self._stdin_fd:
                    self._unsent = self._feed(self._unsent)
                else:
                    if memory:  # a worker is still there, with all that the call has left in it
                        self._watch(memory)
                    return fd
            now = time.monotonic()
            if now >= deadline:
                raise timed_out(self._seconds)

    def drain(self) -> None:
        """Reads what is left in the pipes."""
        while self._pipes:
            ready = self._pipes.keys() & dict(self._poll.poll(0))
            if not ready:
                break
            self._read(ready.pop())
        self._forward_lines(len(self.stdout))

    def _finish(self) -> int:
        status = self._process.status()
        self._process.kill()
        self.drain()
        if self._process.failure:
            raise self._process.failure
        return status

    def _start_feeding(self, stdin: bytes) -> None:
        if len(stdin) > select.PIPE_BUF:  # less always fits
            os.set_blocking(self._stdin_fd, False)
        if len(stdin) > _PIPE_BYTES:
            self._widen(self._stdin_fd)
        self._poll.register(self._stdin_fd, select.POLLOUT)
        self._unsent = self._feed(memoryview(stdin))

    def _feed(self, unsent: memoryview) -> memoryview:
        """Writes as much as the pipe takes, and returns the rest."""
        pipe = self._process.stdin
        try:
            written = pipe.write(unsent) or 0  # None means that the pipe is full
        except BrokenPipeError:  # a skill need not read its input
            written = len(unsent)
        unsent = unsent[written:]
        if not unsent:
            self._poll.unregister(pipe)
            pipe.close()
        return unsent

    def _read(self, fd: int) -> None:
        printed = self._pipes[fd]
        piece = os.read(fd, _WIDE_PIPE_BYTES if fd in self._widened else _PIPE_BYTES)
        printed += piece
        if len(piece) == _PIPE_BYTES and fd not in self._widened:
            self._widen(fd)
        if not piece:
            self._poll.unregister(fd)
            del self._pipes[fd]
        elif len(printed) > SPILL_BYTES and printed is self.stdout and (spill := self._spill()):
            self._forward_lines(printed.rfind(b"\n") + 1)
            spill(printed)
            self._forwarded = 0
        elif len(printed) > OUTPUT_LIMIT:
            raise too_large("stdout" if printed is self.stdout else "stderr")
        elif printed is self.stdout and b"\n" in piece:
            self._forward_lines(printed.rfind(b"\n") + 1)
        elif printed is self.stderr and self._invocation and self._invocation.on_stderr:
            self._invocation.on_stderr(printed)

    def _spill(self) -> Callable[[bytearray], None] | None:
        return self._invocation.spill if self._invocation else None

    def _widen(self, fd: int) -> None:
        """Lets a pipe that has much to carry do so in fewer turns, if the user's share allows."""
        self._widened.add(fd)
        if process_tree.LINUX:
            with suppress(OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)

    def _forward_lines(self, end: int) -> None:
        if self._invocation and self._invocation.on_stdout_lines:
            lines = bytes(self.stdout[self._forwarded : end])
            self._forwarded = end
            self._invocation.on_stdout_lines(lines)

    def _watch(self, memory: process_tree.PeakMemory) -> None:
        members, shared = process_tree.members(self._process.tree_id), self._process.shared_memory
        memory.sample(members, shared.sizes(members) if shared else {})

    def check_limits(self) -> int:
        """Raises CallError if the process tree is over a limit. Returns the memory still free."""
        members = process_tree.members(self._process.tree_id)
        if len(members) > PROCESS_LIMIT:
            message = f"The skill started more than {PROCESS_LIMIT} processes."
            raise CallError(CallErrorKind.CRASHED, message)
        shared = self._process.shared_memory
        files = shared.sizes(members) if shared else {}
        used, threads = process_tree.usage(members, self._memory_bytes, files)
        if threads > THREAD_LIMIT:
            message = f"The skill started more than {THREAD_LIMIT} threads."
            raise CallError(CallErrorKind.CRASHED, message)
        if used > self._memory_bytes:
            message = (
                f"The skill passed its memory limit of {self._memory_bytes / (1 << 20):g} MiB."
            )
            raise CallError(CallErrorKind.OUT_OF_MEMORY, message)
        return self._memory_bytes - used


def _interval(headroom: int) -> float:
    return min(max(headroom / FASTEST_GROWTH, SHORTEST_INTERVAL), LONGEST_INTERVAL)
