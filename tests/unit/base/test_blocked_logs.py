"""A process whose stdout nobody reads goes on, and says later what it dropped."""

import json
import subprocess
import sys

LINES = 8000
WRITER = f"""
import logging, sys
from prometheus_client import REGISTRY
from skill_operator.calls.audit import audit_to_stdout
from skill_operator.base.logs import log_as_json

log_as_json()
for n in range({LINES // 2}):
    audit_to_stdout({{"logger": "audit", "message": f"{{2 * n:1000}}"}})
    logging.getLogger("other").warning(f"{{2 * n + 1:1000}}")
print(int(REGISTRY.get_sample_value("skill_log_lines_dropped_total")), file=sys.stderr)
"""


def test_every_line_is_written_by_the_exit_or_counted():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        dropped = int(writer.stderr.readline())
        lines = [json.loads(line) for line in writer.stdout]
    gaps = [line["message"] for line in lines if line["logger"] == "skill_operator.base.logs"]
    written = [int(line["message"]) for line in lines if line["logger"] in ("audit", "other")]
    assert 0 < dropped == sum(int(gap.split()[0]) for gap in gaps)
    assert (written, len(written)) == (sorted(set(written)), LINES - dropped)
