"""Hands connections to the proxy, and takes its reports. `egress/proxy.py` is the other side.

Each message is one packet of JSON on a Unix socket.

| From | Holds | With the descriptor of |
|---|---|---|
| The proxy, first | Nothing | The certificates that calls should trust |
| The runner | `host`, `port`, `mocks`, `tree`, and `labels` | The connection's far end |
| The proxy | The last two, and an `attempt` | |
"""

import json
import os
import select
import socket
import threading
from collections.abc import Callable
from typing import Any

from .. import json_text
from .poller import Poller
from .traffic import Attempt

MESSAGE_BYTES = 192 << 10
_TIMEOUT_SECONDS = 5


class ProxyLink:
    def __init__(
        self, address: str, poller: Poller, on_report: Callable[[str, Any, Attempt], None]
    ) -> None:
        self._address, self._poller, self._on_report = address, poller, on_report
        self._socket: socket.socket | None = None
        self._opening, self._reading = threading.Lock(), threading.Lock()
        self.certificates = ""
        """What the proxy sent when the link was last opened."""

    def open(self) -> socket.socket:
        """Returns the link, and first opens it if need be. Raises OSError if no proxy answers."""
        with self._opening:
            if link := self._socket:
                return link
            link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            try:
                link.settimeout(_TIMEOUT_SECONDS)
                link.connect(self._address)
                for fd in socket.recv_fds(link, MESSAGE_BYTES, 1)[1]:
                    with os.fdopen(fd, errors="replace") as file:
                        self.certificates = file.read()
            except OSError:
                link.close()
                raise
            self._socket = link
            self._poller.watch(link, select.POLLIN, self.take_reports)
            return link

    def hand_over(self, far_end: socket.socket, **fields: object) -> None:
        socket.send_fds(self.open(), [json_text.dumps(fields)], [far_end.fileno()])

    def take_reports(self) -> None:
        """Reads the reports that have come. The proxy sends each before the skill can know it."""
        with self._reading:
            while link := self._socket:
                try:
                    message = os.read(link.fileno(), MESSAGE_BYTES)
                except BlockingIOError:
                    return
                except OSError:
                    message = b""
                if message:
                    report = json.loads(message)
                    self._on_report(report["tree"], report["labels"], Attempt(*report["attempt"]))
                else:
                    self._socket = None
                    self._poller.close(link)
