"""The runner's log: JSON lines on stdout, which never hold anything that a call sent or printed."""

import json
import os
from contextlib import suppress

MUTED: set[str] = set()


def log(event: str, **fields: object) -> None:
    if event in MUTED:
        return
    line = json.dumps({"event": event, **fields}, separators=(",", ":"))
    with suppress(OSError):  # calls go on when nobody reads the log
        os.write(1, line.encode() + b"\n")
