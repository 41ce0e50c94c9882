"""Calls a second and latency under `serve`, and how fast a saved file answers."""

import socket
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.bench.measuring import REQUEST, mcp, median_seconds, row, skill, until, wrk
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

        # One connection first, while the skill has one runner.
        ours, spawning = http("echo", connections=1)[1], mcp(theirs, "echo", connections=1)[1]
        row("One call at a time, median", ours, spawning, "ms", at_most=0.125)
        spawning = mcp(theirs, "echo")[0]
        http("echo", seconds=2)
        row("Echo over HTTP, under `serve`", http("echo")[0], spawning, "calls/s", at_least=6)
        mcp(site.url, "echo", seconds=2)
        row("Echo over MCP", mcp(site.url, "echo")[0], spawning, "calls/s", at_least=4)
        for name, work, goal in (
            ("worker", "`isolation: worker`", 2),
            ("pandas", "Imports pandas", 30),
        ):
            http(name, seconds=4)
            ours = http(name)[0]
            row(
                work,
                ours,
                mcp(theirs, name, seconds=15 if name == "pandas" else 5)[0],
                "calls/s",
                at_least=goal,
            )

    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(ServeSite(Path(scratch, "s"), Path(scratch, "log"))) as site,
    ):

        def save(edition):
            site.put("echo", skill(edition))
            until(lambda: site.call("echo", REQUEST).json().get("edition") == edition, 0.04)

        row(
            "File saved until it answers, under `serve`",
            median_seconds(save),
            None,
            "s",
            at_most=0.5,
        )
