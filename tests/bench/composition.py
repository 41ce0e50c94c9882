"""What a workflow's step, a nested call and the cache cost under `serve`."""

import json
import statistics
import time
from contextlib import closing
from http.client import HTTPConnection

from tests.bench.calls import baseline
from tests.bench.measuring import in_turns, mcp, row, skill
from tests.harness.composition import workflow
from tests.harness.serve import ServeSite
from tests.harness.skills import write

NESTING = """\
import json, os, sys, urllib.request
body = sys.stdin.buffer.read()
print(urllib.request.urlopen(os.environ["SKILL_API"] + "/skills/worker", body).read().decode())
"""


def chain(name, length):
    texts = ["inputs.text", *(f"steps.s{number}.echo" for number in range(length))]
    steps = [
        {"id": f"s{number}", "uses": name, "with": {"text": f"${{{{ {texts[number]} }}}}"}}
        for number in range(length)
    ]
    return workflow(steps, {"text": "string"}, {"echo": ("string", texts[-1])})


EACH = {"id": "each", "uses": "echo", "for_each": "inputs.all", "with": {"text": "${{ item }}"}}
SKILLS = {
    "one-step": chain("worker", 1),
    "two-steps": chain("worker", 2),
    "ten-steps": chain("echo", 10),
    "items": workflow([EACH], {"all": "array"}, {"count": ("integer", "size(steps.each)")}),
    "nesting": skill(isolation="worker", dependencies={"skills": ["worker"]}) | {"run.py": NESTING},
    "cached": skill(cache={"ttl": "1h"}),
}


def measure():
    with baseline() as (theirs, folder):
        for name, files in SKILLS.items():
            write(folder / name, files)
        with closing(ServeSite(folder, folder.with_name("log"), quiet=True)) as site:
            for name in SKILLS:
                site.wait_ready(name)
            return compare(site, theirs)


def latencies(site, *names, text="hello"):
    """Median milliseconds. Single calls alternate, since the machine's drift is larger."""
    took, body = {name: [] for name in names}, json.dumps({"text": text})
    with closing(HTTPConnection(site.url.removeprefix("http://"))) as connection:
        for name in names * 2000:
            started = time.perf_counter()
            connection.request("POST", f"/v1/skills/{name}", body.encode())
            reply = connection.getresponse().read()
            took[name].append(1000 * (time.perf_counter() - started))
            assert json.loads(reply)["echo"] == text
    return [statistics.median(took[name]) for name in names]


def compare(site, theirs):
    def over_mcp(url, name):
        return lambda: mcp(url, name, connections=1)[1]

    figures = {}
    for size, text in (("small", "hello"), ("100 KB", "hello" * 20_000)):
        plain, one = latencies(site, "worker", "one-step", text=text)
        row(f"The first step adds, to a {size} call", one - plain, None, "ms", at_most=1)
        plain, one, two = latencies(site, "worker", "one-step", "two-steps", text=text)
        row("A further step adds", two - one - plain, None, "ms", at_most=1)
        plain, nested, hit = latencies(site, "worker", "nesting", "cached", text=text)
        figures[size] = {"plain": plain, "a nested call adds": nested - 2 * plain, "hit": hit}
    ours, one = in_turns(over_mcp(site.url, "ten-steps"), over_mcp(theirs, "echo"))
    row("Ten steps in a row, over MCP", ours, 10 * one, "ms", at_most=0.5)

    def items():
        started = time.perf_counter()
        assert site.output("items", {"all": ["hello"] * 1000}) == {"count": 1000}
        return time.perf_counter() - started

    seconds = in_turns(items, lambda: 1000 / mcp(theirs, "echo", connections=4)[0])
    row("1,000 items, four at once", *seconds, "s", at_most=0.5)
    return figures
