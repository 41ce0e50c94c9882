"""Lists and searches among 10,000 skills, by a cluster's gateway in this process.

The times include the client's, and 2 ms for each request to the stand-in API server.
"""

import asyncio
import itertools
import re
import time
from pathlib import Path
from statistics import median

import uvloop

from skill_operator.base.garbage import limit_collection_pauses
from tests.bench.measuring import row
from tests.harness.catalog import PER_NAMESPACE, key_of, large_catalog

COUNT = 10_000
QUERY = "helps with task 79"  # Every skill matches it.
TRIES = 5
_accounts = itertools.count()


def requests(site):
    """For each, how a caller sends it, and a text that its reply must hold."""

    def get(path):
        return lambda token: site.get(token, path)

    def mcp(method, **params):
        return lambda token: site.mcp(token, method, **params)

    search = {"name": "search_skills", "arguments": {"query": QUERY}}
    return {
        "A page of skills": (get("/v1/skills?page_size=100"), "next_cursor"),
        "A page of functions": (get("/v1/skills?page_size=100&format=openai"), "parameters"),
        "A page of OpenAPI": (get("/openapi.json?page_size=100"), "requestBody"),
        "A search": (get(f"/v1/skills?q={QUERY}"), 'team-0__skill-79"'),
        "`search_skills`": (mcp("tools/call", **search), 'team-0__skill-79"'),
        "`tools/list`": (mcp("tools/list"), "call_skill"),
        "`prompts/list`": (mcp("prompts/list"), "nextCursor"),
        "`resources/list`": (mcp("resources/list"), "nextCursor"),
    }


async def new_caller(site, kind):
    token = f"team-0:account-{next(_accounts)}"
    if kind == "one namespace":
        site.api.grant(token, "team-1")
    elif kind == "1,000 skills by name":
        site.api.grant(token, "", [key_of(number).name for number in range(4, COUNT, 10)])
    elif kind == "20 namespaces":
        for number in range(20):
            site.api.grant(token, key_of(number * PER_NAMESPACE).namespace)
    else:
        site.api.grant(token, "")
    await site.api.delivered()
    return token


async def timed(sending, expected):
    """The milliseconds that a request takes, and the longest for which it holds the event loop."""
    started = time.perf_counter()
    task, longest = asyncio.ensure_future(sending), 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.wait([task], timeout=0.001)
        longest = max(longest, time.perf_counter() - before)
    took, reply = time.perf_counter() - started, task.result()
    assert reply.status_code == 200 and expected.encode() in reply.content, reply.text[:1000]
    return 1000 * took, 1000 * longest


def mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


async def main():
    async with large_catalog(COUNT) as site:
        site.api.seconds = 0.002
        await site.mcp("team-0:first", "tools/list")  # This loads the MCP SDK.
        send, expected = requests(site)["A search"]
        first, _ = await timed(send(await new_caller(site, "one namespace")), expected)
        row("The gateway's first search", first, None, "ms", at_most=100)
        stalls, editions = [], itertools.count()
        for kind in ("one namespace", "20 namespaces", "1,000 skills by name", "every skill"):
            for work, (send, expected) in requests(site).items():
                tries = []
                for _ in range(TRIES):
                    token = await new_caller(site, kind)
                    await site.edit(9, f"Edition {next(editions)}.")
                    tries.append(await timed(send(token), expected))
                took, stall = map(median, zip(*tries, strict=True))
                stalls.append(stall)
                row(
                    f"{work}; a new caller with {kind}, after an edit",
                    took,
                    None,
                    "ms",
                    at_most=100,
                )
        print(f"| The longest that one of those holds up calls | {max(stalls):.0f} ms |")

        index = "/.well-known/agent-skills/index.json?page_size=100"
        others = {
            "A page of the well-known index, whose files were never read": (index, "digest"),
            "The same again": (index, "digest"),
            "All 10,000 skills in one reply": ("/v1/skills", "skill-9999"),
            "All 4,000 functions": ("/v1/skills?format=openai", "skill-9999"),
            "The whole OpenAPI document": ("/openapi.json", "skill-9999"),
        }
        for work, (path, expected) in others.items():
            took, stall = await timed(site.get(token, path), expected)
            print(f"| {work} | {took:.0f} ms, and holds up calls for {stall:.0f} ms |")
        # The chart gives a gateway 768 MiB, of which large bodies may take 400.
        row("Resident memory, with the client's", mebibytes("VmRSS"), None, "MiB", at_most=368)
        row("Its peak", mebibytes("VmHWM"), None, "MiB", at_most=768)


def measure():
    limit_collection_pauses()
    uvloop.run(main())
