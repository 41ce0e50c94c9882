"""Calls a second and latency under `serve`, and how fast a saved file answers."""

import socket
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.bench.measuring import (
    REQUEST,
    SECONDS,
    in_turns,
    mcp,
    median_seconds,
    row,
    skill,
    until,
    wrk,
)
from tests.harness.serve import ServeSite
from tests.harness.servers import free_port, process
from tests.harness.skills import write

SKILLS = {
    "echo": skill(),
    "pandas": skill(imports="import pandas"),
    "worker": skill(isolation="worker"),
}


@contextmanager
def baseline():
    """Yields the baseline's URL, and the folder that holds the skills."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, port = Path(scratch, "skills"), free_port()
        for name, files in SKILLS.items():
            write(folder / name, files)
        with process(sys.executable, Path(__file__).with_name("baseline.py"), port, folder):
            with socket.socket() as probe:
                until(lambda: probe.connect_ex(("127.0.0.1", port)) == 0)
            yield f"http://127.0.0.1:{port}", folder


def measure():
    with (
        baseline() as (theirs, folder),
        closing(ServeSite(folder, folder.with_name("log"), quiet=True)) as site,
    ):

        def http(name, **options):
            return wrk(f"{site.url}/v1/skills/{name}", REQUEST, **options)

        def compare(work, ours, tool, goal, seconds=SECONDS):
            ours()  # until the skill has scaled up
            rates = in_turns(lambda: ours()[0], lambda: mcp(theirs, tool, seconds=seconds)[0])
            row(work, *rates, "calls/s", at_least=goal)

        # One connection first, while the skill has one runner.
        latencies = in_turns(
            lambda: http("echo", connections=1)[1], lambda: mcp(theirs, "echo", connections=1)[1]
        )
        row("One call at a time, median", *latencies, "ms", at_most=0.125)
        compare("Echo over HTTP, under `serve`", lambda: http("echo"), "echo", 6)
        compare("Echo over MCP", lambda: mcp(site.url, "echo"), "echo", 4)
        compare("`isolation: worker`", lambda: http("worker"), "worker", 2)
        compare("Imports pandas", lambda: http("pandas"), "pandas", 30, seconds=15)

    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(ServeSite(Path(scratch, "s"), Path(scratch, "log"))) as site,
    ):

        def save(edition):
            write(site.folder / "echo", skill(edition))
            until(lambda: site.call("echo", REQUEST).json().get("edition") == edition, 0.04)

        row(
            "File saved until it answers, under `serve`",
            median_seconds(save),
            None,
            "s",
            at_most=0.5,
        )
