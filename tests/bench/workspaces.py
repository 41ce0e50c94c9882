"""Large files, repeated calls and commands in workspaces: under `serve`, or inside the testbed."""

import hashlib
import os
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.bench.measuring import mcp_request, processes, row
from tests.bench.sites import site_with_a_bucket, some_site
from tests.harness import platform
from tests.harness.agents import named
from tests.harness.serve import ServeSite
from tests.harness.site import body_of
from tests.harness.workspaces import SHELL, RemoteWorkspace

MB = 10**6
LARGE_MB = 500
TREE = "import os\nfor n in range(1000): open(f'{n}.bin', 'wb').write(os.urandom(200_000))"
COMMAND = "echo hello"


def script_skill(**scripts):
    settings = "timeout_seconds: 300\nscaling: {min: 1, max: 1}"
    document = f"---\ndescription: Works on files.\n{settings}\n---\nRun the scripts.\n"
    return {"SKILL.md": document} | {f"{name}.sh": text for name, text in scripts.items()}


SKILLS = {
    "first": script_skill(
        append="echo first >>large.bin",
        tree=f'python3 -c "{TREE}"',
        touch="date +%N >small.txt",
    ),
    "second": script_skill(append="echo second >>large.bin"),
}


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def show(work, figure, unit):
    print(f"| {work} | {figure:.3g} {unit} |", flush=True)


def show_medians(actions, times):
    """Returns the milliseconds too. The actions alternate, since a machine's speed drifts."""
    rounds = [[seconds(action) for action in actions.values()] for _ in range(times)]
    medians = [1000 * median(took) for took in zip(*rounds, strict=True)]
    for work, figure in zip(actions, medians, strict=True):
        show(work, figure, "ms")
    return medians


@contextmanager
def workspace(site):
    made = RemoteWorkspace(site)
    try:
        yield made
    finally:
        site.http.delete(made.url)


def run(site, skill, place=None, **input):
    headers = place.header if place else {}
    reply = body_of(site.http.post(f"/skills/{skill}", json=input, headers=headers, timeout=600))
    assert reply["exit_code"] == 0, reply
    return reply


def gateways(site):
    """Their folders in /proc."""
    if isinstance(site, ServeSite):
        return [Path(f"/proc/{site.process.pid}")]
    return [folder for pod in platform.pods("gateway") for folder in processes(pod)]


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]) / 1024


def large_file(site):
    sent, received, block = hashlib.sha256(), hashlib.sha256(), os.urandom(MB)

    def blocks():
        for _ in range(LARGE_MB):
            sent.update(block)
            yield block

    def download(url):
        with site.http.stream("GET", url) as reply:
            for chunk in reply.raise_for_status().iter_raw():
                received.update(chunk)

    before = {}
    for process in gateways(site):
        (process / "clear_refs").write_text("5")  # This makes the present size the peak.
        before[process] = peak_mib(process)
    with workspace(site) as place:
        file = place.at("large.bin")
        steps = {
            f"Upload {LARGE_MB} MB": lambda: body_of(site.http.put(file, content=blocks())),
            "One skill appends to it": lambda: run(site, "first", place, script="append.sh"),
            "Another skill appends to it": lambda: run(site, "second", place, script="append.sh"),
            "Download it": lambda: download(file),
        }
        for work, step in steps.items():
            show(work, seconds(step), "s")
    sent.update(b"first\nsecond\n")
    assert received.digest() == sent.digest()
    growth = max(peak_mib(process) - peak for process, peak in before.items())
    show("A gateway's peak growth meanwhile", growth, "MiB")


def many_files(site, store):
    def touch(skill, place=None):
        reply = run(site, skill, place, script="touch.sh")
        assert list(reply["changed"] if place else reply["files"]) == ["small.txt"], reply

    def first_call(number, place):
        """A new skill's runner has never seen the workspace."""
        site.deploy(f"cold-{number}", SKILLS["first"])
        return seconds(lambda: touch(f"cold-{number}", place))

    with workspace(site) as place:
        took = seconds(lambda: run(site, "first", place, script="tree.sh"))
        show(f"A call that writes 1,000 files, 200 MB in all, to {store}", took, "s")
        repeats = {
            "A repeat call that changes one small file there": lambda: touch("first", place),
            "The same call with no workspace": lambda: touch("first"),
        }
        repeat, plain = show_medians(repeats, 61)
        row(f"What a workspace in {store} adds", repeat - plain, None, "ms", at_most=30)
        assert place.get("small.txt").strip().isdigit() and len(place.listing()) == 1001
        show("The same call on a cold pod", median(first_call(n, place) for n in range(3)), "s")


def commands(site):
    def over_http(place=None):
        assert run(site, "first", place, command=COMMAND)["stdout"] == "hello\n"

    def over_mcp(place):
        arguments = {"name": named(site, "first"), "command": COMMAND, "workspace": place.id}
        body, headers = mcp_request("run_skill_command", arguments)
        result = body_of(site.http.post(f"{site.url}/mcp", json=body, headers=headers))["result"]
        assert not result.get("isError") and "hello" in result["content"][0]["text"], result

    def bare():
        subprocess.run(["bash", "-c", COMMAND], capture_output=True, check=True)

    with workspace(site) as place:
        ways = {
            f"`{COMMAND}` over HTTP": over_http,
            "The same in a workspace": lambda: over_http(place),
            "The same over MCP": lambda: over_mcp(place),
            "bash spawned bare": bare,
        }
        show_medians(ways, 201)


def measure():
    with some_site() as site:
        site.provide(SKILLS, SHELL)
        large_file(site)
        many_files(site, "a folder")
        commands(site)
    with site_with_a_bucket() as site:
        site.provide({"first": SKILLS["first"]})
        many_files(site, "S3")
