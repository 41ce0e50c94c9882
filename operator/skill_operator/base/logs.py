"""Sets up logging. A line on a cluster is JSON, so that users' text cannot forge a field."""

import json
import logging
import sys
from datetime import UTC, datetime

from skill_operator.base.log_stream import LogStream

_GAP = "%d lines were dropped, because they could not be written in time"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {
            name: vars(record)[name] for name in ("skill", "request_id") if name in vars(record)
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _gap_as_json(count: int) -> str:
    return _Formatter().format(
        logging.LogRecord(__name__, logging.WARNING, "", 0, _GAP, (count,), None)
    )


STDOUT = LogStream(1, _gap_as_json)
"""The stream for audit lines, and on a cluster for all other lines too."""


def log_as_text(*, verbose: bool) -> None:
    """Sets up a local server's log. Nothing that it prints to stderr then waits for a reader."""
    sys.stderr = LogStream(2, lambda count: f"warning: {_GAP % count}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("skill_operator").setLevel(logging.DEBUG if verbose else logging.INFO)


def log_as_json() -> None:
    handler = logging.StreamHandler(STDOUT)
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("skill_operator").setLevel(logging.INFO)
    logging.captureWarnings(True)
