"""Answers for a runner of a warm pool, which starts empty and is given one revision."""

import base64
import json
import os
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from ..config import BUNDLE_FILE, CONFIG_FILE
from .connection import Connection

_HOLD_SECONDS = 2  # a call waits this long for the revision, and may then try another pod


class Vacancy:
    """Stands in front of the routes, and passes each request on once they exist."""

    def __init__(self, token_hash: str) -> None:
        self._token_hash = token_hash
        self._lock = threading.Lock()
        self._assignment = b""
        self._assigned, self._settled = threading.Event(), threading.Event()
        self._routes: Callable[[Connection], None] | None = None
        self._prepared = threading.Event()

    def answer(self, connection: Connection) -> None:
        if connection.route == "POST /load":
            self._load(connection)
        elif self._routes:
            self._routes(connection)
        elif connection.route == "GET /healthz":
            connection.reply(200, {})
        # A gateway may learn of the claim before the assignment arrives.
        elif self._settled.wait(_HOLD_SECONDS) and self._routes:
            self._routes(connection)
        else:
            connection.reply(503, {"message": "The runner has no revision."})

    def _load(self, connection: Connection) -> None:
        if not connection.authenticate(self._token_hash):
            connection.reply(401, {"message": "The token is not this runner's."})
            return
        offered = bytes(connection.body())
        with self._lock:
            self._assignment = self._assignment or offered
        if offered != self._assignment:
            connection.reply(409, {"message": "The runner has had another revision."})
            return
        self._assigned.set()
        self._settled.wait()
        if self._routes:
            self._prepared.wait()
        connection.reply(200 if self._routes else 503, {})

    def wait_for_revision(self, folder: Path) -> list[str]:
        """Does what Kubernetes does for a revision's own pod, and returns that pod's options."""
        self._assigned.wait()
        assignment = json.loads(self._assignment)
        (folder / CONFIG_FILE).write_text(assignment["config"])
        (folder / BUNDLE_FILE).write_bytes(base64.b64decode(assignment["bundle"]))
        for installer in assignment["installers"]:
            if subprocess.call(installer["command"], env=os.environ | installer["env"]):
                raise SystemExit("The revision's packages could not be installed.")
        options: list[str] = assignment["options"]
        return options

    def fill(self, routes: Callable[[Connection], None], prepared: threading.Event) -> None:
        self._prepared, self._routes = prepared, routes
        self._settled.set()

    def close(self) -> bool:
        """Refuses every request from now on. Returns True if gateways may be sending calls."""
        self._settled.set()
        return self._assigned.is_set()
