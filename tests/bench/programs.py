"""One call to a shell, Node or TypeScript program under `serve`, beside that program run bare."""

import http.client
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from skill_operator.runner.launch.interpreter import TYPESCRIPT
from tests.bench.measuring import REQUEST, SECONDS, SIGNED_IN, row, wrk
from tests.bench.sites import signed_in
from tests.harness.skills import typed, write

SHELL = """\
#!/bin/bash
text=$(sed 's/.*: *"\\(.*\\)".*/\\1/')
echo "{\\"echo\\": \\"$text\\"}"
"""
COMMONJS = """\
const { text } = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify({ echo: text }));
"""
MODULE = """\
let input = "";
for await (const piece of process.stdin) input += piece;
console.log(JSON.stringify({ echo: JSON.parse(input).text }));
"""
TYPED_MODULE = """\
import { readFileSync } from "node:fs";
import { echo } from "./echo";
console.log(JSON.stringify(echo(JSON.parse(readFileSync(0, "utf8")))));
"""
IMPORTED = "export const echo = (input: { text: string }) => ({ echo: input.text });\n"
AT_ONCE = 4  # enough to fill two cores, and few are cut off when a turn ends
SKILL_MD = "---\nname: {name}\ndescription: Echoes a text.\n---\nRun `{file}`.\n"


def entrypoint(name, file, code):
    files = typed("", {"text": "string"}, {"echo": "string"}, entrypoint=file)
    return {"skill.yaml": files["skill.yaml"], file: code}, REQUEST


def script(name, file, code):
    files = {"SKILL.md": SKILL_MD.format(name=name, file=file), file: code}
    return files, {"script": file, "stdin": json.dumps(REQUEST)}


PROGRAMS = {
    "shell": ("Shell entrypoint", entrypoint, "run.sh", SHELL),
    "commonjs": ("Node entrypoint, CommonJS", entrypoint, "run.js", COMMONJS),
    "module": ("Node entrypoint, ES module", entrypoint, "run.mjs", MODULE),
    "node-script": ("Node script", script, "scripts/run.js", COMMONJS),
    "typescript": ("TypeScript entrypoint", entrypoint, "run.ts", TYPED_MODULE),
    "typescript-script": ("TypeScript script", script, "scripts/run.ts", TYPED_MODULE),
}


def bare(file):
    interpreter = {".sh": ["bash"], ".ts": ["node", *TYPESCRIPT]}.get(file.suffix, ["node"])
    command = [shutil.which(interpreter[0]), *interpreter[1:], file]
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}

    def run():
        sent = json.dumps(REQUEST).encode()
        done = subprocess.run(command, input=sent, env=environment, capture_output=True, check=True)
        assert json.loads(done.stdout) == {"echo": "hello"}

    return run


def call(connection, name, request):
    headers = {"Content-Type": "application/json"} | SIGNED_IN
    connection.request("POST", f"/v1/skills/{name}", json.dumps(request).encode(), headers)
    reply = json.loads(connection.getresponse().read())
    output = json.loads(reply["stdout"]) if "stdout" in reply else reply
    assert output == {"echo": "hello"}, reply


def milliseconds(action):
    began = time.perf_counter()
    action()
    return (time.perf_counter() - began) * 1000


def one_after_another(ours, theirs):
    """Each side runs with no pause, so a call also pays for preparing the next."""
    turns = [[[milliseconds(side) for _ in range(50)] for side in (ours, theirs)] for _ in range(8)]
    return (statistics.median(map(statistics.median, side)) for side in zip(*turns, strict=True))


def paced(ours, theirs):
    """After each call there is a pause of two bare runs, in which the next process starts."""
    times, deadline = [], time.monotonic() + SECONDS
    while len(times) < 9 or time.monotonic() < deadline:
        bare_time, own_time = milliseconds(theirs), milliseconds(ours)
        times.append((own_time, bare_time))
        time.sleep(2 * bare_time / 1000)
    return map(statistics.median, zip(*times, strict=True))


def bare_rate(run):
    def repeat(_):
        count = 0
        while time.monotonic() < began + SECONDS:
            run()
            count += 1
        return count

    began = time.monotonic()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return sum(pool.map(repeat, range(AT_ONCE))) / (time.monotonic() - began)


def measure(names=PROGRAMS, saturated=("commonjs", "typescript")):
    with tempfile.TemporaryDirectory() as scratch:
        folder, requests = Path(scratch, "skills"), {}
        for name in names:
            _, make, file, code = PROGRAMS[name]
            files, requests[name] = make(name, file, code)
            if file.endswith(".ts"):
                files[file.replace("run", "echo")] = IMPORTED
            write(folder / name, files)
        with closing(signed_in(folder, folder.with_name("log"))) as site:
            for name in names:
                work, _, file, _ = PROGRAMS[name]
                theirs = bare(folder / name / file)
                with closing(http.client.HTTPConnection(site.url.removeprefix("http://"))) as link:
                    ours = partial(call, link, name, requests[name])
                    ours()
                    if name == "shell":
                        row(f"{work}, one call", *one_after_another(ours, theirs), "ms", at_most=2)
                    else:
                        row(f"{work}, paced", *paced(ours, theirs), "ms", at_most=0.25)
            for name in saturated:
                work, _, file, _ = PROGRAMS[name]
                theirs = bare_rate(bare(folder / name / file))
                url = f"{site.url}/v1/skills/{name}"
                rate, _ = wrk(
                    url, requests[name], SIGNED_IN, connections=AT_ONCE, seconds=2 * SECONDS
                )
                figures = f"{rate:.3g} calls/s | {theirs:.3g} calls/s | {rate / theirs:.3g}x"
                print(f"| {work}, saturated | {figures} | | |", flush=True)
                time.sleep(1)  # the calls that wrk left behind are ended
