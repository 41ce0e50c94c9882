"""The runner's log: JSON lines on stdout, which never hold anything that a call sent or printed."""

import json
import os
from contextlib import suppress


def log(event: str, **fields: object) -> None:
    line = json.dumps({"event": event, **fields}, separators=(",", ":"))
    with suppress(OSError):  # calls go on when nobody reads the log
        os.write(1, line.encode() + b"\n")
