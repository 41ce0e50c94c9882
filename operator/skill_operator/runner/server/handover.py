"""Hands gateways' connections to a worker, so that a small call need not pass through the runner.

A connection that is handed over is a link. Its only token was in the request that asked for that,
which the runner has read. The worker has the links for one short turn at a time. A turn takes a
slot and is held to the limits as a call is, so sealing, draining and the queue apply to it.

The worker answers only plain successes. Anything else ends the links, and a gateway then asks the
runner to resume each call that has no answer. The worker has no say in whether such a call has
started: it has not if its bytes are still in the socket.
"""

import os
import re
import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from ..inside import frames
from ..launch.launcher import Cancellation
from ..launch.worker import BegunCall, WorkerLauncher, WorkerUnfit
from ..log import MUTED, log
from .connection import HANGUP, Connection
from .slots import SlotRefused, Slots

_IDLE_SECONDS = 5  # A gateway closes an idle link sooner, unless its node has gone.
_RESUME_SECONDS = 10  # how long the calls of a link that has ended can be resumed
_NOTES_MILLISECONDS = 25
_NOTE = re.compile(rb"(\d{1,3}) (\d{1,10}) (\d{1,12}\.\d{6}) ([ -~]{0,200})\n")


class UnknownOutcome(Exception):
    """The worker has read the call, and the runner does not know what came of it."""


@dataclass(eq=False)
class _Link:
    socket: socket.socket
    used_at: float = field(default_factory=time.monotonic)
    is_settled: bool = False  # it has ended, and the fields below are known
    unread: int = 0  # how many bytes the worker has left in the socket
    unclaimed: int = 0  # those of them whose calls no gateway has resumed yet
    begun: dict[int, BegunCall] = field(default_factory=dict)  # at most one, by its number


class Handover:
    def __init__(self, worker: WorkerLauncher, slots: Slots) -> None:
        self._worker, self._slots = worker, slots
        self._changed = threading.Condition()
        self._links: dict[str, _Link] = {}
        self._open: list[_Link] = []  # those that the next turn gets
        self._lent: list[_Link] = []  # those of the present turn
        self._latest: tuple[_Link, int, float] | None = None  # its last call's number and time
        self._is_lending = False
        self._notes, self._workers_notes = os.pipe()
        os.set_blocking(self._notes, False)
        self._cancelled = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        slots.on_contention = worker.recall

    def serve(self, connection: Connection) -> None:
        """Makes the connection a link. It returns once the link's last calls are resumed."""
        name, link = os.urandom(12).hex(), _Link(connection.socket)
        with self._changed:
            has_room = len(self._links) < frames.MOST_LINKS
            if has_room:
                self._links[name] = link
        if not has_room:
            raise SlotRefused("The worker has enough connections.")
        try:
            if connection.leave_http({"link": name}):
                self._keep_open(link)
        finally:
            self._settle(link)
            with self._changed:
                self._changed.wait_for(
                    lambda: link.unclaimed <= 0 and not link.begun, _RESUME_SECONDS
                )
                del self._links[name]

    def resume(self, place: str, *, cancel: bool) -> BegunCall | None:
        """Returns how a link's call has ended, or None if it never started and now never will.

        `place` has the link's name, the call's number and size, and how many bytes the gateway
        wrote from the call's first one on.
        """
        name, *numbers = place.split()
        number, size, onward = map(int, numbers)
        with self._changed:
            if link := self._links.get(name):
                self._close(link)
                if cancel:
                    self._cancel(link, number)
                self._changed.wait_for(lambda: link.is_settled)
                self._changed.notify_all()
                if number in link.begun:
                    return link.begun.pop(number)
                if onward <= link.unread:
                    link.unclaimed -= size
                    return None
        if not cancel:  # A cancelled call may have been answered meanwhile.
            self._worker.distrust()
        raise UnknownOutcome

    def _cancel(self, link: _Link, number: int) -> None:
        """Kills the worker if it runs this call, unless its turn ends very soon by itself."""
        if not self._changed.wait_for(lambda: link not in self._lent, frames.TURN_SECONDS):
            self._read_notes()
            if self._latest and self._latest[:2] == (link, number):
                os.eventfd_write(self._cancelled, 1)

    def _keep_open(self, link: _Link) -> None:
        with self._changed:
            self._open.append(link)
            if not self._is_lending:
                threading.Thread(target=self._lend).start()
                self._is_lending = True
        self._worker.recall()
        poll = select.poll()
        poll.register(link.socket, HANGUP)
        while link in self._open and time.monotonic() < link.used_at + _IDLE_SECONDS:
            if poll.poll(_NOTES_MILLISECONDS):
                return
            with self._changed:
                self._read_notes()

    def _close(self, link: _Link) -> None:
        """Keeps the link from later turns, and tells its gateway once the worker has let it go."""
        if link in self._open:
            self._open.remove(link)
        if link in self._lent:
            self._worker.recall()
        else:
            with suppress(OSError):
                link.socket.shutdown(socket.SHUT_WR)

    def _settle(self, link: _Link) -> None:
        with self._changed:
            self._close(link)
            self._changed.wait_for(lambda: link not in self._lent)
        unread = 0
        with suppress(OSError):  # Too low a count only makes a call pass for one that started.
            link.socket.settimeout(_RESUME_SECONDS)
            while piece := link.socket.recv(1 << 16):
                unread += len(piece)
        with self._changed:
            link.unread, link.unclaimed, link.is_settled = unread, unread, True
            self._changed.notify_all()

    def _lend(self) -> None:
        while True:
            goes_on = False
            with (
                suppress(SlotRefused, WorkerUnfit, OSError),
                self._slots.hold(lambda: not self._open),
            ):
                goes_on = self._take_turn()
            with self._changed:
                if not goes_on:
                    for link in self._open.copy():
                        self._close(link)
                if not self._open:
                    self._is_lending = False
                    return

    def _take_turn(self) -> bool:
        """Returns False if the turn has ended in a way that ends all links."""
        with self._changed:
            self._read_notes()
            with suppress(BlockingIOError):
                os.eventfd_read(self._cancelled)
            lent = self._lent = self._open.copy()
        began, begun = time.monotonic(), None
        try:
            if lent:
                begun = self._worker.lend(
                    [self._workers_notes, *(link.socket.fileno() for link in lent)],
                    Cancellation(self._cancelled, select.POLLIN),
                    lambda: self._slots.is_contended or self._open != lent,
                )
            return begun is None
        finally:
            with self._changed:
                self._read_notes()
                if begun and self._latest:
                    link, number, noted = self._latest
                    begun.began = min(max(noted, began), time.monotonic())
                    link.begun[number] = begun
                self._lent, self._latest = [], None
                for link in lent:
                    if link not in self._open:
                        self._close(link)
                self._changed.notify_all()

    def _read_notes(self) -> None:
        """Logs the calls that the worker says it has started, and remembers the last one."""
        try:
            notes = _NOTE.findall(os.read(self._notes, 1 << 20))
        except BlockingIOError:
            return
        if "started" not in MUTED:
            for *_, request_id in notes:
                log("started", request_id=request_id.decode() or None)
        # Each link's last call, in the order in which those started.
        last = {note[0]: position for position, note in enumerate(notes)}
        for position in sorted(last.values()):
            index, number, began, _ = notes[position]
            if int(index) < len(self._lent):
                link = self._lent[int(index)]
                link.used_at, self._latest = time.monotonic(), (link, int(number), float(began))
