"""One call to a Python script under `serve`, beside the script spawned bare and two sandboxes.

sandbox-runtime needs Debian's bubblewrap, socat and ripgrep.
"""

import http.client
import json
import os
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from tests.bench.measuring import SIGNED_IN, row
from tests.bench.sites import signed_in
from tests.harness.commands import run

PEERS = Path.home() / ".cache/skill-operator/sandbox-peers"
SANDBOX_RUNTIME, SANDLOCK = "@anthropic-ai/sandbox-runtime@0.0.78", "sandlock==0.9.0"
DOCUMENT = (
    "---\nname: {name}\ndescription: Counts words.\n---\nRun `python scripts/count.py A B`.\n"
)
SCRIPT = """\
import argparse
import json
{imports}

def main():
    parser = argparse.ArgumentParser(description="Counts words.")
    parser.add_argument("words", nargs="+")
    words = parser.parse_args().words
    print(json.dumps({{"words": {count}}}))

if __name__ == "__main__":
    main()
"""
SCRIPTS = {
    "plain": SCRIPT.format(imports="", count="len(words)"),
    "pandas": SCRIPT.format(imports="import pandas", count="pandas.Series(words).size"),
}
AS_SCRIPT = {"script": "scripts/count.py", "args": ["a", "b"]}
AS_COMMAND = {"command": "python scripts/count.py a b"}
PRINTED = '{"words": 2}\n'


def medians(*actions, rounds, times):
    """Milliseconds for each action. They take turns, since a shared machine's speed drifts."""
    took = [[] for _ in actions]
    for _ in range(rounds):
        for action, samples in zip(actions, took, strict=True):
            for _ in range(times):
                started = time.perf_counter()
                printed = action()
                samples.append((time.perf_counter() - started) * 1000)
                assert printed == PRINTED, printed
    return map(statistics.median, took)


def call(connection, name, input):
    headers = {"Content-Type": "application/json"} | SIGNED_IN
    connection.request("POST", f"/v1/skills/{name}", json.dumps(input), headers)
    return json.load(connection.getresponse())["stdout"]


def install_peers():
    if not (PEERS / "node_modules").exists():
        run("npm", "install", "--prefix", PEERS, SANDBOX_RUNTIME)
    if not (PEERS / "py").exists():
        run(sys.executable, "-m", "uv", "pip", "install", "--target", PEERS / "py", SANDLOCK)


def under_sandlock(command, scratch):
    sys.path.append(str(PEERS / "py"))
    from sandlock import Sandbox

    readable = ["/usr", "/lib", "/lib64", "/bin", "/etc", sys.base_prefix, str(scratch)]
    policy = {"fs_readable": readable, "fs_writable": [str(scratch / "work")]}
    return lambda: Sandbox(**policy).run(command, timeout=10).stdout.decode()


@contextmanager
def under_sandbox_runtime(command, scratch):
    program = ["node", Path(__file__).with_name("sandbox_runtime.mjs"), PEERS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(program, cwd=scratch / "work", **pipes) as node:

        def once():
            print(shlex.join(command), file=node.stdin, flush=True)
            return node.stdout.readline()

        yield once


def measure():
    install_peers()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "work").mkdir()
        venv.create(scratch / "bare", symlinks=True)  # with no .pth file to slow its start
        commands = {}
        for skill in SCRIPTS:
            folder = scratch / "skills" / skill
            commands[skill] = [f"{scratch}/bare/bin/python", f"{folder}/scripts/count.py", "a", "b"]
        with closing(signed_in(scratch / "skills", scratch / "log")) as site:
            for skill, source in SCRIPTS.items():
                files = {"SKILL.md": DOCUMENT.format(name=skill), "scripts/count.py": source}
                site.deploy(skill, files, {"shell": True})
                for input in (AS_SCRIPT, AS_COMMAND) * 2:
                    assert site.output(skill, input)["stdout"] == PRINTED
            with closing(http.client.HTTPConnection(urlsplit(site.url).netloc)) as connection:
                compare(partial(call, connection), commands, scratch)


def compare(ours, commands, scratch):
    def bare(skill, **variables):
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"} | variables
        return lambda: subprocess.check_output(commands[skill], env=env, text=True)

    def both_ways(skill):
        return partial(ours, skill, AS_SCRIPT), partial(ours, skill, AS_COMMAND)

    with under_sandbox_runtime(commands["plain"], scratch) as runtime:
        sandlock = under_sandlock(commands["plain"], scratch)
        script, command, spawned, *peers = medians(
            *both_ways("plain"), bare("plain"), runtime, sandlock, rounds=3, times=7
        )
    row("Python script as `script`, one call", script, spawned, "ms", at_most=0.3)
    row("Python script as a plain command, one call", command, spawned, "ms", at_most=0.3)
    print(f"sandbox-runtime takes {peers[0]:.4g} ms, and sandlock {peers[1]:.4g} ms")
    row("Python script, against the faster sandbox", script, min(peers), "ms", at_most=0.15)

    with_pandas = bare("pandas", PYTHONPATH=sysconfig.get_path("purelib"))
    script, command, spawned = medians(*both_ways("pandas"), with_pandas, rounds=2, times=4)
    row("Script that imports pandas, as `script`", script, spawned, "ms", at_most=0.1)
    row("Script that imports pandas, as a plain command", command, spawned, "ms", at_most=0.1)
