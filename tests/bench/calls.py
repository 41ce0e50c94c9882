"""Calls a second, latency and large bodies under `serve`, and how fast a saved file answers."""

import http.client
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from tests.bench.measuring import (
    REQUEST,
    SIGNED_IN,
    TOKEN,
    in_turns,
    mcp,
    mcp_request,
    median_seconds,
    row,
    skill,
    until,
    wrk,
)
from tests.harness.serve import ServeSite
from tests.harness.servers import free_port, process
from tests.harness.skills import typed, write

SKILLS = {
    "echo": skill(),
    "pandas": skill(imports="import pandas"),
    "worker": skill(isolation="worker"),
    "one-worker": skill(isolation="worker", concurrency=16),
}
SECONDS = 2
LARGE_BYTES = 2_000_000
LARGE_SCRIPT = """\
import json
import sys
print(json.dumps({"echo": json.load(sys.stdin)["text"]}, ensure_ascii=False))
"""
RECORD = {"id": "integer", "name": "string", "active": "boolean", "score": "number"}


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


def large_values():
    """Yields a name, a schema and a value of 2 MB, for each kind of JSON that parsers differ on."""
    chance = random.Random(0)

    def filled(make):
        return [make(n) for n in range(LARGE_BYTES * 1000 // len(encoded(sample(make))))]

    def sample(make):
        return [make(n) for n in range(10_000, 11_000)]

    def text(*words):
        return ", ".join(filled(lambda _: " ".join(chance.choices(words, k=40))))

    def record(n):
        return {"id": n, "name": f"user {n}", "active": n % 3 > 0, "score": n % 997 / 10}

    def array_of(items):
        return {"type": "array", "items": items}

    fields = {name: {"type": type} for name, type in RECORD.items()}
    yield "one string", {"type": "string"}, text("the", "quick", '"brown"', "fox", "jumps.\n")
    yield "non-ASCII text", {"type": "string"}, text("naïve", "Привет", "技能", "網關", "🙂")
    yield "records", array_of({"type": "object", "properties": fields}), filled(record)
    yield "numbers", array_of({"type": "number"}), filled(lambda _: chance.uniform(-1e3, 1e3))


def encoded(value):
    return json.dumps(value, ensure_ascii=False).encode()


def measure_large(site, name, schema, value):
    """Times one call at a time, from its first byte sent to its last byte read."""
    files = typed("", {"text": schema | {"required": True}}, {"echo": schema})
    key = name.lower().replace(" ", "-")
    site.put(key, files | {"run.py": LARGE_SCRIPT})
    body = encoded({"text": value})

    def call():
        with closing(http.client.HTTPConnection(site.url.removeprefix("http://"))) as connection:
            connection.request("POST", f"/v1/skills/{key}", body, SIGNED_IN)
            return connection.getresponse().read()

    def spawn():
        command = sys.executable, site.folder / key / "run.py"
        return subprocess.run(command, input=body, stdout=subprocess.PIPE, check=True).stdout

    def milliseconds(action):
        started = time.perf_counter()
        reply = action()
        took = time.perf_counter() - started
        assert json.loads(reply) == {"echo": value}
        return took * 1000

    until(lambda: json.loads(call()).get("kind") not in ("not_found", "unavailable"), 0.1)
    turns = [(milliseconds(call), milliseconds(spawn)) for _ in range(9)]
    medians = map(statistics.median, zip(*turns, strict=True))
    row(f"Typed Python, 2 MB in and out: {name}", *medians, "ms", at_most=1.3)


def measure_rates(site, theirs):
    def over_http(name, **options):
        return wrk(f"{site.url}/v1/skills/{name}", REQUEST, SIGNED_IN, seconds=SECONDS, **options)

    def over_mcp(name):
        body, headers = mcp_request(name, REQUEST)
        return wrk(f"{site.url}/mcp", body, headers | SIGNED_IN, seconds=SECONDS)

    def their_rate(tool, seconds=SECONDS):
        return mcp(theirs, tool, seconds=seconds)[0]

    # One connection first, while the skill has one runner.
    latencies = in_turns(
        lambda: over_http("echo", connections=1)[1],
        lambda: mcp(theirs, "echo", connections=1, seconds=1)[1],
    )
    row("One call at a time, median", *latencies, "ms", at_most=0.125)

    over_http("echo")  # until the skill has scaled up
    by_http, by_mcp, spawning = in_turns(
        lambda: over_http("echo")[0], lambda: over_mcp("echo")[0], lambda: their_rate("echo")
    )
    row("Typed Python over HTTP, 16 connections", by_http, spawning, "calls/s", at_least=10)
    row("Typed Python over MCP, 16 connections", by_mcp, spawning, "calls/s", at_least=4)

    over_http("worker")
    over_http("one-worker")
    four, one, in_process = in_turns(
        lambda: over_http("worker")[0],
        lambda: over_http("one-worker")[0],
        lambda: their_rate("worker"),
    )
    row("Worker over HTTP", four, in_process, "calls/s", at_least=5)
    row("The same with `concurrency: 16`, so in one pod", one, in_process, "calls/s", at_least=5)

    # The baseline's sixteen calls take seconds, so it gets one long turn.
    over_http("pandas")
    rate = statistics.median(over_http("pandas")[0] for _ in range(3))
    row("Imports pandas", rate, their_rate("pandas", 25), "calls/s", at_least=30)


def measure():
    with (
        baseline() as (theirs, folder),
        closing(ServeSite(folder, folder.with_name("log"), "--token", TOKEN, quiet=True)) as site,
    ):
        assert site.call("echo", REQUEST).status_code == 401
        for large in large_values():
            measure_large(site, *large)
        measure_rates(site, theirs)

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
