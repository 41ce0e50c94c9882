"""Takes forks from a parent process, whose side of this is `inside/forking.py`."""

import marshal
import select
import socket
import struct

from ...inside import NUMBER
from ...sandbox import process_tree
from ..process import CallProcess

_REPLY_SECONDS = 10


class Forks:
    """Keeps one spare fork requested, so that a call does not wait for it. It takes no lock."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        channel.settimeout(None)  # Python would poll before each use, and the kernel need not
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            channel.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _REPLY_SECONDS, 0))
        self._spare = self._request()

    def take(self) -> CallProcess:
        """Returns the spare fork and requests the next one. Raises OSError if either is lost."""
        process, pid = self._spare, self._channel.recv(NUMBER.size)
        if len(pid) < NUMBER.size:
            raise ChildProcessError
        process.started(NUMBER.unpack(pid)[0])
        process_tree.set_tree_id(process.pid, process.tree_id)
        if has_exited(process):
            raise ChildProcessError
        self._spare = self._request()
        return process

    def close(self) -> None:
        self._spare.close()

    def _request(self) -> CallProcess:
        spare = CallProcess()
        try:
            socket.send_fds(self._channel, [b"!"], [spare.child_exit.fileno()])
        except OSError:
            spare.close()
            raise
        return spare


def has_exited(process: CallProcess) -> bool:
    poll = select.poll()
    poll.register(process.exit, select.POLLIN)
    return bool(poll.poll(0))


def send_request(process: CallProcess, request: object, rulesets: list[int]) -> None:
    """Gives a waiting fork its request, its pipes and its Landlock ruleset."""
    body = marshal.dumps(request, 4)  # type: ignore[arg-type]
    message = NUMBER.pack(len(body)) + body
    fds = [pipe.fileno() for pipe in process.child_pipes] + rulesets
    sent = socket.send_fds(process.exit, [message[: 1 << 14]], fds)
    if sent < len(message):  # The rest may not fit the socket, and the fork may die meanwhile.
        process.exit.settimeout(_REPLY_SECONDS)
        process.exit.sendall(message[sent:])
        process.exit.settimeout(None)
    # The output pipes stay open here too, so that their end does not wake the call's monitor.
    process.child_pipes[0].close()
