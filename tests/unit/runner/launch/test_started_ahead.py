"""Programs are forked from the starter, and Node starts ahead. No call can tell."""

import json
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from skill_operator.runner.launch.ahead import node
from skill_operator.runner.launch.interpreter import TYPESCRIPT

OBSERVE = """
    const home = process.env.HOME, input = fs.readFileSync(0);
    const seen = {
      argv: process.argv, options: process.execArgv, isMain, input: input.toString().slice(-30),
      size: input.length, env: process.env, cwd: process.cwd(), files: fs.readdirSync("."),
      loaded: Object.keys(require.cache), globals: Object.keys(globalThis), order: [],
      modes: [0, 1].map((fd) => `${fs.readFileSync(`/proc/self/fdinfo/${fd}`)}`.split("\\n")[1]),
    };
    fs.writeFileSync(`${home}/left`, "");
    Promise.resolve().then(() => seen.order.push("promise"));
    process.nextTick(() => seen.order.push("tick"));
    new (require("worker_threads").Worker)("process.exit(7)", { eval: true }).on("exit", (code) => {
      const text = JSON.stringify({ ...seen, code }).replaceAll(home.replace(".home", ""), "HERE");
      console.log(JSON.stringify({ pid: process.pid, seen: JSON.parse(text) }));
      process.exitCode = process.argv.includes("fail") ? 3 : 0;
    });
"""
COMMONJS = f'const fs = require("fs"), isMain = require.main === module; {OBSERVE}'
MODULE = f"""
    import fs from "node:fs";
    import {{ createRequire }} from "node:module";
    const require = createRequire(import.meta.url), isMain = import.meta.filename; {OBSERVE}
"""
PROGRAMS = {
    "run.js": {"run.js": COMMONJS},
    "run.mjs": {"run.mjs": MODULE},
    "lib/run.js": {"lib/run.js": MODULE, "package.json": '{"type": "module"}'},
    "run.ts": {
        "run.ts": f'import fs from "fs"; import {{ is }} from "./is"; '
        f"const isMain = [import.meta.main, is]; {OBSERVE}",
        "is.ts": "export const is: boolean = import.meta.main;",
    },
    "run.cts": {"run.cts": COMMONJS},
}
PID = "console.log(process.pid)"
HEADERS = {"X-Request-Id": "r1"}


def spares(runner):
    """The ids of the runner's processes that wait at the gate."""
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (process / "cmdline").read_text()
            is_ours = "/typescript/gate." in command and f"{runner.scratch}/" in command
            if is_ours and "pipe_read" in (process / "wchan").read_text():
                found.add(int(process.name))
    return found


def script_skill(start, files, **settings):
    return start(files, shape="script", entrypoint=None, scripts=[*files], **settings)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_script_that_started_ahead_sees_what_a_fresh_one_does(start, until, name):
    runner = script_skill(start, PROGRAMS[name])
    request = {"script": name, "args": ["--version", "é \n", "", "fail"], "files": {"a": "b"}}
    request["stdin"] = "x" * 200_000 + "é"

    fresh = runner.output(request, HEADERS)
    waiting = until(lambda: spares(runner))
    ahead = runner.output(request, HEADERS)

    first, second = json.loads(fresh.pop("stdout")), json.loads(ahead.pop("stdout"))
    assert {second["pid"]} == waiting
    assert second["seen"] == first["seen"]
    assert first["seen"]["argv"][2:] == request["args"]
    assert ahead == fresh and fresh["exit_code"] == 3


@pytest.mark.parametrize("as_argument", [False, True])
def test_an_entrypoint_that_started_ahead_sees_what_a_fresh_one_does(start, until, as_argument):
    runner = start(PROGRAMS["run.js"], entrypoint="run.js", input_as_argument=as_argument)
    fresh = runner.output({"a": "é"}, HEADERS)

    waiting = until(lambda: spares(runner))
    ahead = runner.output({"a": "é"}, HEADERS)
    until(lambda: spares(runner))

    assert {ahead["pid"]} == waiting and ahead["seen"] == fresh["seen"]
    assert "SKILL_REQUEST_ID" not in runner.output()["seen"]["env"]


@pytest.mark.parametrize("name", ["run.mjs", "run.ts"])
def test_none_of_the_skill_runs_before_its_call(start, until, tmp_path, name):
    (volume := tmp_path / "volume").mkdir()
    note = f'import fs from "node:fs"; fs.appendFileSync("{volume}/log", "ran ");'
    imported = name.replace("run", "note")
    files = {name: f'import "./{imported}"; {PID}', imported: note}
    runner = start(files, entrypoint=name, writable=[str(volume)], write=True)

    runner.output()
    until(lambda: spares(runner))

    assert (volume / "log").read_text() == "ran "


def test_a_fault_in_a_file_that_was_compiled_ahead_is_reported_as_before(start, until):
    runner = script_skill(start, {"run.ts": 'import "./bad";', "bad.ts": "let = = 1"})
    fresh = runner.output({"script": "run.ts"})
    until(lambda: spares(runner))
    assert runner.output({"script": "run.ts"}) == fresh and "bad.ts:1" in fresh["stderr"]


def test_the_limits_start_with_the_call_and_hold(start, until):
    source = """
        const task = JSON.parse(require("fs").readFileSync(0));
        if (task == "grow") for (const kept = []; ; ) kept.push(Buffer.alloc(1 << 20, 1));
        if (task == "spin") for (;;);
        console.log(process.uptime());
    """
    files = {"run.js": source, "spin.sh": "sleep 60"}
    runner = script_skill(start, files, timeout_seconds=2, memory_bytes=64 << 20)

    def call(task):
        return runner.call({"script": "run.js", "stdin": json.dumps(task)})

    call("")
    until(lambda: spares(runner))
    assert runner.error({"script": "spin.sh"})["kind"] == "timeout"  # so it has waited that long
    assert float(call("")["output"]["stdout"]) < 2
    until(lambda: spares(runner))
    assert call("grow")["error"]["kind"] == "out_of_memory"


def test_a_spare_is_confined_to_its_own_folder(start, until):
    source = """
        try { require("fs").readdirSync(".."); } catch (error) { console.log(`"${error.code}"`); }
    """
    runner = start({"run.js": source}, entrypoint="run.js")
    runner.output()
    until(lambda: spares(runner))
    assert runner.output() == "EACCES"


def test_a_spare_s_connections_belong_to_its_call(start, until):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        source = f'require("net").connect({port}, "127.0.0.1", () => {{ {PID}; process.exit() }})'
        runner = start({"run.js": source}, entrypoint="run.js", network=True, ports=[port])
        runner.output()
        waiting = until(lambda: spares(runner))
        *ahead, last = runner.request("/call", {}, {"X-Skill-Connections": "1"})[1]

    assert {last["output"]} == waiting
    assert [made["port"] for made in ahead[0]["connections"]] == [port]


def test_a_spare_gives_its_slot_to_another_call(start, until, gone):
    runner = script_skill(start, {"run.js": PID, "other.sh": "true"}, slots=1)
    runner.output({"script": "run.js"})
    (spare,) = until(lambda: spares(runner))

    runner.output({"script": "other.sh"})

    until(lambda: gone(spare))
    assert list((runner.scratch / "work").iterdir()) == []


@pytest.mark.parametrize("flags", [["--local"], []], ids=["stopped", "killed"])
def test_a_spare_ends_with_its_runner(start, until, gone, flags):
    runner = start({"run.js": PID}, entrypoint="run.js", flags=flags)
    runner.output()
    (spare,) = until(lambda: spares(runner))
    runner.stop()
    until(lambda: gone(spare))


def test_a_spare_that_died_or_has_an_old_secret_is_passed_over(start, until, gone, tmp_path):
    (secret := tmp_path / "secrets/app").mkdir(parents=True)
    (secret / "KEY").write_text("1111")
    source = "console.log(process.env.KEY.length)"
    flags = ["--local", "--secrets", secret.parent]
    runner = start({"run.js": source}, entrypoint="run.js", flags=flags, secrets={"app": {}})
    runner.output()

    (spare,) = until(lambda: spares(runner))
    os.kill(spare, signal.SIGKILL)
    until(lambda: gone(spare))
    assert runner.output() == 4
    until(lambda: spares(runner))
    (secret / "KEY").write_text("222222")
    assert runner.output() == 6


def test_a_call_with_files_starts_beside_them_despite_the_workdir(start, until):
    files = {"lib/run.js": 'console.log(require("fs").readdirSync(".").join())'}
    runner = script_skill(start, files, workdir="lib")
    assert runner.output({"script": "lib/run.js"})["stdout"] == "run.js\n"
    until(lambda: spares(runner))
    assert runner.output({"script": "lib/run.js", "files": {"a": ""}})["stdout"] == "a\n"


@pytest.mark.parametrize(
    ("command", "variables", "starts_ahead"),
    [
        (["/run.js"], {"NODE_ENV": "test"}, True),
        (["--no-warnings", *TYPESCRIPT, "/run.ts"], {}, True),
        (["/run.js"], {"NODE_OPTIONS": "--max-old-space-size=99"}, True),
        (["/run.js"], {"NODE_OPTIONS": "--require ./setup.js"}, False),
        (["/run.js"], {"LD_PRELOAD": "/skill/a.so"}, False),
        (["/run.js"], {"NODE_EXTRA_CA_CERTS": "/mounted/ca.pem"}, False),
        (["--require", "/setup.js", "/run.js"], {}, False),
        (["--env-file=.env", "/run.js"], {}, False),
        (["-e", "1"], {}, False),
        ([], {}, False),
    ],
)
def test_node_starts_ahead_only_if_its_start_reads_nothing_of_the_skill(
    command, variables, starts_ahead
):
    assert bool(node.gated(["/opt/node", *command], {}, [variables])) == starts_ahead


def test_a_program_inherits_nothing_from_the_starter(start):
    source = "ls /proc/$$/fd >&2; while read -r a b; do echo $a $b; done </proc/$$/status"
    reply = script_skill(start, {"run.sh": source}).output({"script": "run.sh"})
    status = dict(line.partition(": ")[::2] for line in reply["stdout"].splitlines())
    assert reply["stderr"].split() == ["0", "1", "2", "255"]  # the last is bash's for the script
    assert not int(status["SigIgn"], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGINT - 1)
    assert (status["NoNewPrivs"], status["Seccomp"], int(status["CapEff"], 16)) == ("1", "2", 0)


def test_a_program_gets_the_longest_arguments(start):
    runner = script_skill(start, {"run.sh": "echo $# ${#4}"})
    assert (
        runner.output({"script": "run.sh", "args": ["x" * 120_000] * 4})["stdout"] == "4 120000\n"
    )


def test_calls_go_on_when_the_starter_dies(start, until, gone):
    source = 'echo "[event] waiting {\\"parent\\": $PPID}"; read -r t; echo $PPID; exec sleep $t'
    runner = start({"run.sh": source}, entrypoint="run.sh")
    assert runner.output(0) == runner.process.pid  # The first call needs no starter.
    _, response, running = runner.begin(1)

    os.kill(running["parent"], signal.SIGKILL)
    until(lambda: gone(running["parent"]))

    assert runner.output(0) not in (running["parent"], runner.process.pid)
    assert json.loads(response.read())["output"] == running["parent"]
