"""Steady calls to one skill while a test changes things under it."""

import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import httpx

from tests.harness.waiting import wait_for

MAX_SECONDS = 600


@dataclass
class Call:
    id: str
    status: int | None
    """None if no reply came; `text` then says why."""
    text: str
    headers: httpx.Headers = field(default_factory=httpx.Headers, repr=False)


class Calls(list):
    @property
    def failures(self):
        return [call for call in self if call.status != 200]

    def wait_for_more(self, count):
        goal = len(self) + count
        wait_for(lambda: len(self) >= goal)


@contextmanager
def load(site, name, make_input=lambda id: {"id": id}, connections=16, rate=48):
    """Yields the growing record of calls, with calls both before and after the block.

    Each connection is kept alive and never retries. `rate` is calls a second in all, low enough to
    leave a small machine the time to start pods.
    """
    with _calling(site, name, make_input, connections, rate) as calls:
        calls.wait_for_more(connections)
        yield calls
        calls.wait_for_more(connections)


@contextmanager
def trickles(site, inputs):
    """Like `load`, but calls each skill in `inputs` once a second. Yields the records by name."""

    def wait_for_new_calls():
        # The next call to end may have begun already, but not the one after it.
        goals = {name: len(calls) + 2 for name, calls in records.items()}
        wait_for(lambda: all(len(records[name]) >= goal for name, goal in goals.items()))

    with ExitStack() as stack:
        records = {
            name: stack.enter_context(_calling(site, name, lambda _, sent=sent: sent, 1, 1))
            for name, sent in inputs.items()
        }
        wait_for(lambda: all(records.values()))
        yield records
        wait_for_new_calls()


@contextmanager
def _calling(site, name, make_input, connections, rate):
    calls = Calls()
    stop = threading.Event()
    deadline = time.monotonic() + MAX_SECONDS

    def call(http):
        id = uuid.uuid4().hex
        try:
            reply = http.post(f"/skills/{name}", json=make_input(id), headers={"X-Request-Id": id})
        except httpx.TransportError as error:
            return Call(id, None, repr(error))
        return Call(id, reply.status_code, reply.text, reply.headers)

    def keep_calling(position):
        with site.connect() as http:
            stop.wait(position / rate)
            while not stop.is_set() and time.monotonic() < deadline:
                calls.append(call(http))
                stop.wait(connections / rate)

    with ThreadPoolExecutor(connections) as pool:
        callers = [pool.submit(keep_calling, position) for position in range(connections)]
        try:
            yield calls
        finally:
            stop.set()
            for caller in callers:
                caller.result()
