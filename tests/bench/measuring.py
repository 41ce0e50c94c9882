"""Load from wrk, stopwatches, memory, and the table that all benchmarks print to."""

import json
import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.harness.commands import run
from tests.harness.skills import typed

SECONDS = 3
REQUEST = {"text": "hello"}
TOKEN = "the-benchmark's-token"
"""With `--token`, `serve` authenticates even on loopback."""
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
SCRIPT = """\
import json
import sys
{imports}
print(json.dumps({{"echo": json.load(sys.stdin)["text"], "edition": {edition}}}))
"""
# A reply that does not hold the echo is a failure, whatever its status.
LUA = """
wrk.method, wrk.body = "POST", [==[{body}]==]
local threads = {{}}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function response(status, _, body)
  if status ~= 200 or not body:find("echo.-hello") then wrong = wrong + 1 end
end
function done(total, latency)
  local rate = total.requests / total.duration * 1e6
  print(string.format("= %f %f %d", rate, latency:percentile(50) / 1000, threads[1]:get("wrong")))
end
"""


def skill(edition=0, imports="", **settings):
    files = typed("", {"text": "string"}, {"echo": "string"}, **settings)
    return files | {"run.py": SCRIPT.format(imports=imports, edition=edition)}


def wrk(url, body, headers=None, connections=16, seconds=SECONDS):
    """Calls a second, and the median latency in milliseconds."""
    fields = {"Content-Type": "application/json", **(headers or {})}
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(LUA.format(body=json.dumps(body)))
        script.flush()
        options = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"-s{script.name}"
        said = run("wrk", *options, *(f"-H{name}: {value}" for name, value in fields.items()), url)
    rate, median, wrong = map(float, re.search(r"^= (.*)", said, re.MULTILINE)[1].split())
    assert not wrong and "Socket errors" not in said, said
    return rate, median


def mcp_request(tool, arguments):
    """The body and headers that call a tool."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": tool, "arguments": arguments, "_meta": meta}
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, headers


def mcp(url, tool, **options):
    return wrk(f"{url}/mcp", *mcp_request(tool, REQUEST), **options)


def in_turns(*measures):
    """The median of five for each. They alternate, since a shared machine's speed drifts."""

    def when_idle(measure):
        """The baseline's processes outlast the load that started them."""
        until(lambda: "procs_running 1\n" in Path("/proc/stat").read_text(), 0.05)
        return measure()

    rounds = [list(map(when_idle, measures)) for _ in range(5)]
    return map(statistics.median, zip(*rounds, strict=True))


def until(condition, pause=0.005):
    """Polls far more closely than the tests do."""
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline, condition
        time.sleep(pause)


def median_seconds(action, prepare=lambda _: None, times=9):
    """`action` takes the number of the try.

    The kubelet looks at its containers once a second, and `prepare` tends to end at such a look.
    So the tries start at even steps across a second, or all would be lucky or unlucky alike.
    """
    took = []
    for number in range(1, times + 1):
        prepare(number)
        time.sleep(number / times)
        started = time.perf_counter()
        action(number)
        took.append(time.perf_counter() - started)
    return statistics.median(took)


def processes(pod):
    """The /proc folders of a pod's processes, but for the one that only holds its namespaces."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            groups, command = (folder / "cgroup").read_text(), (folder / "cmdline").read_text()
        except OSError:
            continue
        found += [folder] * (pod["metadata"]["uid"] in groups and "python" in command)
    return found


def mebibytes(pod):
    """Proportional set size."""
    rollups = ((folder / "smaps_rollup").read_text() for folder in processes(pod))
    return sum(int(re.search(r"^Pss: +(\d+)", text, re.MULTILINE)[1]) for text in rollups) / 1024


def row(work, ours, baseline, unit, *, at_least=None, at_most=None):
    """The goal is a ratio to the baseline, or a figure where there is none."""
    value = ours if baseline is None else ours / baseline
    met = value >= at_least if at_least else value <= at_most
    against = f"{baseline:.4g} {unit} | {value:.3g}x" if baseline else "|"
    bound = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    goal = f"{bound}x" if baseline else f"{bound} {unit}"
    print(
        f"| {work} | {ours:.4g} {unit} | {against} | {goal} | {'met' if met else 'SHORT'} |",
        flush=True,
    )
