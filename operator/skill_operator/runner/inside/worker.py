"""A long-lived process that runs the entrypoint once for each call, and keeps what it imports."""

# ruff: noqa: PTH123
from __future__ import annotations

import _ast as ast
import _socket
import gc
import io
import marshal
import os
import select
import sys
from time import monotonic

from . import CALL_HEADERS, NUMBER, entrypoint, frames, startup_report, streams
from .imports import Imports

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from typing import NoReturn

_CHANNEL = 3
_REQUEST_ID = CALL_HEADERS["x-request-id"]
_VARIABLES = [(name, name.encode()) for name in CALL_HEADERS.values()]
# Asking `os.environ` itself for an absent name takes a tenth of a short call.
_environment = os.environ._data  # type: ignore[attr-defined]
_REST_MILLISECONDS = 1000  # how long the rest of a gateway's request may take to arrive
_exit, _poll = os._exit, select.poll  # A library such as gevent may replace them.


def main(file: str, path: list[str]) -> None:
    os.set_inheritable(_CHANNEL, False)
    sys.argv[:] = [file]
    stdout, stderr = streams.Stream(os.dup(1), "<stdout>"), streams.Stream(2, "<stderr>")
    os.dup2(2, 1)  # child processes write logs
    streams.install(stderr, stderr)  # and so do imports, and the log handlers that they set up

    def exit_at_once(status: int) -> NoReturn:
        stdout.release()  # what the script has flushed may be its result
        _exit(status)

    os._exit = exit_at_once
    problems = Imports(file, path).problems
    for name in entrypoint.shadowed(path):
        del sys.modules[name]
    sys.path[:] = path
    if not problems:
        _import_ahead(file)
    streams.install(stdout, stderr)
    os.write(_CHANNEL, startup_report(problems, None))
    _Worker(file, stdout, stderr).serve()


class _Worker:
    def __init__(self, file: str, stdout: streams.Stream, stderr: streams.Stream) -> None:
        self._file, self._code = file, entrypoint.load(file)
        self._stdout, self._stderr = stdout, stderr
        self._channel = _socket.socket(fileno=_CHANNEL)
        self._channel.setblocking(True)  # whatever default an import has set

    def serve(self) -> NoReturn:
        """Answers each of the runner's calls and turns with a status, until the runner is gone."""
        gc.freeze()
        while message := _read(_CHANNEL):
            number, request = message
            if number == frames.TURN:
                os.write(_CHANNEL, NUMBER.pack(self._take_turn()))
            elif number != frames.RECALL:  # which has come after the end of its turn
                os.write(_CHANNEL, NUMBER.pack(self._run(*marshal.loads(request))))
        _exit(0)

    def _run(self, variables: dict[str, str], body: bytes) -> int:
        for name, encoded in _VARIABLES:
            if name in variables:
                os.environ[name] = variables[name]
            elif encoded in _environment:
                del os.environ[name]
        sys.stdin = io.TextIOWrapper(io.BytesIO(body), "utf-8")
        status = entrypoint.run(self._file, self._code)
        streams.install(self._stdout, self._stderr)
        if self._stdout.is_in_a_fork:  # The script's child has come to the end of the script.
            _exit(status)
        self._stderr.marked = True
        return status

    def _take_turn(self) -> int:
        room = _socket.CMSG_SPACE((1 + frames.MOST_LINKS) * NUMBER.size)
        _, extras, _, _ = self._channel.recvmsg(1, room, _socket.MSG_CMSG_CLOEXEC)
        fds = [fd for _, _, packed in extras for fd in memoryview(packed).cast("i")]
        try:
            return self._serve_links(fds[0], fds[1:])
        finally:
            for fd in fds:
                os.close(fd)

    def _serve_links(self, notes: int, links: list[int]) -> int:
        """Answers gateways' calls, until the time is up or the runner has something to do."""
        poll, end, turn = _poll(), monotonic() + frames.TURN_SECONDS, 0
        for fd in (_CHANNEL, *links):
            poll.register(fd, select.POLLIN | select.POLLRDHUP)
        while (left := end - monotonic()) > 0 and (ready := poll.poll(left * 1000)):
            for fd, events in ready:
                if fd == _CHANNEL or events != select.POLLIN:
                    return frames.TURN_OVER
            turn += 1
            link = ready[turn % len(ready)][0]
            status = self._answer(link, links.index(link), notes)
            if status is not None:
                return status
        return frames.TURN_OVER

    def _answer(self, link: int, index: int, notes: int) -> int | None:
        """Runs a link's next call. Returns its status if the runner has to finish it.

        That is so for all but a success with little output. Stdout is then in the runner's pipe.
        """
        if not (message := _read(link)):
            return 0
        number, request = message
        variables, body = marshal.loads(request)
        began, request_id = monotonic(), variables.get(_REQUEST_ID, "")
        os.write(notes, frames.NOTE % (index, number, began, request_id.encode()))
        if self._stderr.was_written:
            self._stderr.was_written = False
            os.write(2, frames.NEXT_CALL)
        self._stdout.hold()
        status = self._run(variables, body)
        printed = self._stdout.held()
        if status == 0 and printed is not None:
            answer = frames.ANSWER.pack(number, len(printed), monotonic() - began) + printed
            if _send(link, answer):
                self._stdout.discard()
                return None
        self._stdout.release()
        return status


def _read(fd: int) -> tuple[int, bytes] | None:
    """Reads one message and no byte more, since what is left unread is known not to have run."""
    try:
        number, length = frames.HEAD.unpack(_read_exactly(fd, frames.HEAD.size))
        return number, _read_exactly(fd, length)
    except (OSError, EOFError):
        return None


def _read_exactly(fd: int, size: int) -> bytes:
    pieces = []
    while size:
        try:
            piece = os.read(fd, size)
        except BlockingIOError:
            poll = _poll()
            poll.register(fd, select.POLLIN)
            if poll.poll(_REST_MILLISECONDS):
                continue
            raise
        if not piece:
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def _send(link: int, answer: bytes) -> bool:
    """Says whether the link took all of the answer. No gateway may keep the worker waiting."""
    try:
        return os.write(link, answer) == len(answer)
    except OSError:
        return False


def _import_ahead(file: str) -> None:
    """Runs the imports at the top of the entrypoint.

    Loading a model then counts toward the start, and not toward the first call's timeout.
    """
    with open(file, "rb") as source:
        tree = compile(source.read(), file, "exec", ast.PyCF_ONLY_AST)
    assert isinstance(tree, ast.Module)
    leading: list[ast.stmt] = []
    for node in tree.body:
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            leading.append(node)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            break
    tree.body = leading
    exec(compile(tree, file, "exec", dont_inherit=True), {"__name__": "__main__"})
