"""Runs public Python scripts forked and fresh, and compares what each call returns.

Usage: python -m tests.bench.public.forks FOLDER, where FOLDER holds the checkouts that
skimmed_scripts.txt names. The scripts run under `serve`, in the sandbox and with no network grant.
"""

import base64
import hashlib
import json
import re
import shlex
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from tests.harness.serve import ServeSite

BATCH = 12
FRESH_TRIES = 5  # A script that times microseconds can print the same figure twice.
DOCUMENT = "---\nname: {name}\ndescription: Public scripts.\n---\n"
SETTINGS = {"shell": True, "env": {"PYTHONHASHSEED": "0"}}  # for the order of sets
TEXT = "# Plan\n\n1. Write the parser, and test it (Lovelace, 1843).\n\nIt is very café-like.\n"
OPERATION = {"get": {"operationId": "listItems", "responses": {}}}
DATA = {"openapi": "3.0.0", "info": {"title": "Items"}, "paths": {"/items": OPERATION}}
FILES = {
    "data.json": json.dumps(DATA),
    "data.csv": "name,reach,risk\na,10,0.1\nb,,0.5\nc,900,0.9\n",
    "notes.md": TEXT,
    "dot.ppm": {"base64": base64.b64encode(b"P6 2 2 255\n" + bytes(range(200, 212))).decode()},
}
_VARYING = re.compile(r"/work/[0-9a-f]{20}|\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?|_\d{6}\b")


def skimmed(folder):
    """Returns the source of each listed script. One that has changed since is not run."""
    sources = {}
    for line in Path(__file__).with_name("skimmed_scripts.txt").read_text().splitlines():
        digest, path = line.split(" ", 1)
        file = folder / path
        if file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest().startswith(digest):
            sources[path] = file.read_bytes()
    return sources


def argument_lists(help_text):
    """Makes up calls from a script's help, so that most get past its parser."""
    usage = re.sub(r"\[[^][]*\]", "", help_text.partition("\n\n")[0].partition(".py")[2])
    required = [
        word.strip("{}").split(",")[0] if word.startswith(("-", "{")) else None
        for word in usage.split()
    ]
    yield from ([], ["--no-such-flag", "x y"])
    for value in (*FILES, ".", "3"):
        yield [word or value for word in required] if None in required else [*required, value]
    filled = [word or "data.json" for word in required]
    for extra in (["--demo"], ["--json"], ["--output", "out.txt"]):
        if extra[0] in help_text:
            yield filled + extra


def processes_of(site, path):
    """The ids of the warm parents of a script, and of their waiting forks."""
    found, folders = set(), site.child_processes()
    for folder in folders:
        with suppress(OSError):
            if f"{path}\0script\0".encode() in (folder / "cmdline").read_bytes():
                found.add(folder.name)
            for children in folder.glob("task/*/children"):
                folders += [Path("/proc", pid) for pid in children.read_text().split()]
    return found


def compare(site, name, path, counts):
    def reply(**input):
        output = site.output(name, input | {"stdin": TEXT, "files": FILES})
        return json.loads(_VARYING.sub("", json.dumps(output)))

    def fresh(arguments):  # `exec` is shell syntax, so bash runs this
        waiting = processes_of(site, path)
        got = reply(command=shlex.join(["exec", "python3", path, *arguments]))
        assert waiting <= processes_of(site, path), "a fork has answered"
        return got

    for _ in range(2):
        reply(script=path, args=["--help"])
    for arguments in [["--help"], *argument_lists(fresh(["--help"])["stdout"])]:
        expected = fresh(arguments)
        counts[f"cases that exit with {expected['exit_code']}"] += 1
        counts["cases that write files"] += bool(expected["files"])
        counts["cases with a traceback"] += "Traceback" in expected["stderr"]
        plain = shlex.join(["python3", path, *arguments])
        for input in ({"script": path, "args": arguments}, {"command": plain}):
            waiting = processes_of(site, path)
            got = reply(**input)
            counts["calls forked" if waiting - processes_of(site, path) else "calls spawned"] += 1
            if got == expected:
                counts["calls that are the same"] += 1
            elif without_numbers(got) == without_numbers(expected) and any(
                fresh(arguments) != expected for _ in range(FRESH_TRIES)
            ):
                counts["calls that vary in numbers, as fresh ones do"] += 1
            else:
                counts["calls that DIFFER"] += 1
                for field in got.keys() | expected.keys():
                    if got.get(field) != expected.get(field):
                        print(
                            input, field, repr(got.get(field)), repr(expected.get(field)), sep="\n"
                        )


def without_numbers(reply):
    return re.sub(r"\d[\d.e-]*", "0", json.dumps(reply | {"exit_code": 0})), reply["exit_code"]


def main(folder):
    sources = list(skimmed(folder).items())
    counts = Counter({"scripts": len(sources), "calls that DIFFER": 0})
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(ServeSite(Path(scratch, "skills"), Path(scratch, "log"))) as site,
    ):
        for start in range(0, len(sources), BATCH):
            files = {
                f"scripts/{number}/{Path(path).name}": source
                for number, (path, source) in enumerate(sources[start : start + BATCH], start)
            }
            name = f"public-{start}"
            site.deploy(name, {"SKILL.md": DOCUMENT.format(name=name)} | files, SETTINGS)
            for path in files:
                compare(site, name, path, counts)
            print(f"{start + len(files)} of {len(sources)}", flush=True)
        for line in site.log().splitlines():
            if re.search("spawning|importing_in_calls|warm_parent_lost", line):
                print(line)
    print(json.dumps(counts, indent=2, sort_keys=True))
    return bool(counts["calls that DIFFER"]) or len(sources) < 100


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
