"""What a workflow's step, a nested call and the cache cost under `serve`."""

import time
from contextlib import closing

from tests.bench.calls import baseline
from tests.bench.measuring import in_turns, mcp, row, skill, wrk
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
            compare(site, theirs)


def compare(site, theirs):
    def latency(name, text="hello"):
        return lambda: wrk(f"{site.url}/v1/skills/{name}", {"text": text}, connections=1)[1]

    def over_mcp(url, name):
        return lambda: mcp(url, name, connections=1)[1]

    for size, text in (("", "hello"), (" of 100 KB", "hello" * 20_000)):
        plain, stepped = in_turns(latency("worker", text), latency("one-step", text))
        row(
            f"A step adds to a call{size}, of {plain:.2f} ms",
            stepped - plain,
            None,
            "ms",
            at_most=1,
        )
    plain, nested, hit = in_turns(latency("worker"), latency("nesting"), latency("cached"))
    row("A nested call adds to its two calls", nested - 2 * plain, None, "ms", at_most=2)
    row("A hit in the cache", hit, None, "ms", at_most=1)
    ours, one = in_turns(over_mcp(site.url, "ten-steps"), over_mcp(theirs, "echo"))
    row("Ten steps in a row, over MCP", ours, 10 * one, "ms", at_most=0.5)

    def items():
        started = time.perf_counter()
        assert site.output("items", {"all": ["hello"] * 1000}) == {"count": 1000}
        return time.perf_counter() - started

    seconds = in_turns(items, lambda: 1000 / mcp(theirs, "echo", connections=4)[0])
    row("1,000 items, four at once", *seconds, "s", at_most=0.5)
