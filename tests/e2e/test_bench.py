"""`skillctl bench` gives the figures of skills whose use of time and memory is known."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from skill_operator.base.reply import CallUsage
from skill_operator.loader.folder import discover
from skill_operator.local.bench import bench_skill
from skill_operator.local.mounts import Mounts
from skill_operator.local.runners.standalone import StandaloneRunner
from tests.harness.commands import SKILLCTL
from tests.harness.skills import edited, shipped, typed, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="CPU and memory come from /proc")

MIB = 1 << 20
BURN = "end = time.process_time() + 0.1\nwhile time.process_time() < end: pass\n"
LAUNCHERS = {"fork": {}, "spawn": {"input": "argv"}, "worker": {"isolation": "worker"}}
HOST = {"permissions": {"network": [{"host": "api.example"}]}}
MOCKED = {"input": {}, "mocks": [{"host": "api.example", "json": {}}]}


def skill(body="", examples=({"input": {}},), **settings):
    files = typed(f"{body}\nreturn {{}}", **settings)
    files["skill.yaml"] += f"examples: {json.dumps(examples)}\n"
    files["run.py"] = files["run.py"].replace("json.load(sys.stdin)", "{}")
    return files


def program(name, text):
    return {"skill.yaml": skill()["skill.yaml"], name: text}


@pytest.fixture
def bench(tmp_path):
    async def run(files, mounts=None, confirm=False, seconds=0.05, **options):
        write(tmp_path / "subject", files)
        [folder] = discover(tmp_path / "subject")
        return await bench_skill(
            folder, mounts or Mounts(), confirm=confirm, seconds=seconds, **options
        )

    return run


async def report_of(benching):
    result = await benching
    assert result.problems == []
    return result.report


@pytest.mark.parametrize("launcher", LAUNCHERS)
async def test_cpu_time_leaves_sleep_out_and_a_brief_peak_is_seen(bench, launcher):
    body = "end = time.process_time() + 0.15\nlen(b'x' * (48 << 20))\n"
    body += "while time.process_time() < end: pass\ntime.sleep(0.15)"
    report = await report_of(bench(skill(body, **LAUNCHERS[launcher])))

    assert 0.12 < report.cpu_seconds < 0.28
    assert 0.3 <= report.latency_p50_seconds <= report.latency_p95_seconds < 10
    assert report.first_call_seconds >= 0.3
    assert 48 * MIB < report.peak_memory_bytes < 72 * MIB


@pytest.mark.parametrize("launcher", LAUNCHERS)
async def test_children_count_even_if_nobody_waits_for_them(bench, launcher):
    child = f"import time\n{BURN}held = b'x' * (32 << 20)\nprint(flush=True)\ninput()"
    body = f"""
command = [sys.executable, "-Sc", {child!r}]
children = [subprocess.Popen(command, stdin=-1, stdout=-1) for _ in range(2)]
for child in children: child.stdout.readline()
time.sleep(0.1)
children[0].communicate(b"\\n")
children[1].kill()"""
    report = await report_of(bench(skill(body, **LAUNCHERS[launcher])))

    assert 0.18 < report.cpu_seconds < 0.6
    assert 64 * MIB < report.peak_memory_bytes < 100 * MIB


async def test_shared_pages_count_once_and_mapped_files_not_at_all(bench):
    body = """
import mmap
held = b"x" * (48 << 20)
for _ in range(10): subprocess.run(["true"])
if not os.fork(): time.sleep(0.05); os._exit(0)
os.wait()
with open("file", "w+b") as file:
    file.write(held)
    with mmap.mmap(file.fileno(), 0) as mapped:
        mapped.find(b"y")
        time.sleep(0.1)"""
    report = await report_of(bench(skill(body)))

    assert 48 * MIB < report.peak_memory_bytes < 80 * MIB


async def test_a_call_that_ends_before_its_memory_is_sampled_is_repeated(bench, monkeypatch):
    real_call, watched = StandaloneRunner.call, []

    async def call(self, *arguments, measure, **options):
        reply = await real_call(self, *arguments, measure=measure, **options)
        watched.extend([reply] if measure == "memory" else [])
        return reply if len(watched) > 5 else replace(reply, usage=CallUsage(0.001, cpu_clock=1))

    monkeypatch.setattr(StandaloneRunner, "call", call)
    report = await report_of(bench(skill(budget={"memory": "64Mi"}), seconds=1e-6))

    assert 0 < report.peak_memory_bytes < 64 * MIB


async def test_a_shell_skill_is_not_charged_for_the_runner(bench):
    report = await report_of(bench(program("run.sh", "sleep 0.1; echo '{}'")))

    assert report.latency_p50_seconds >= 0.1 > report.cpu_seconds > 0
    assert 0 < report.peak_memory_bytes < 4 * MIB


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
async def test_a_node_skill(bench):
    text = """const held = Buffer.alloc(64 << 20, 1);
const used = () => process.cpuUsage().user + process.cpuUsage().system;
while (used() < 250000);
console.log("{}");"""
    report = await report_of(bench(program("run.js", text)))

    assert 0.24 < report.cpu_seconds < 0.5
    assert 64 * MIB < report.peak_memory_bytes < 128 * MIB


async def test_a_worker_with_mocks_is_not_charged_for_its_start(bench):
    files = skill(examples=[MOCKED], isolation="worker", **HOST)
    files["model.py"] = f"import time\n{BURN * 3}"
    files["run.py"] = "import model\n" + files["run.py"]
    report = await report_of(bench(files))

    assert report.mocked
    assert report.cpu_seconds < 0.1
    assert report.latency_p50_seconds < 0.3


async def test_a_workflow_has_only_a_latency(bench):
    [files] = shipped("launch-promotion-v1").values()
    files, _ = edited(files, "workflow.yaml", "tags: [shop]", "budget: {latency: 9s, cpu: 1s}")
    result = await bench(files)

    assert (result.report.mocked, result.report.peak_memory_bytes) == (True, None)
    [problem] = result.problems
    assert "workflow.yaml:4: The CPU time of a call was not measured" in problem


@pytest.mark.parametrize("smoke_test", [{}, {"smoke_test": True}])
async def test_effects_are_repeated_only_on_request(bench, tmp_path, smoke_test):
    (lent := tmp_path / "lent").mkdir()
    rights = {"filesystem": {"write": True}}
    files = skill("open('calls', 'a').write('x')", permissions=rights, **smoke_test)

    assert "real effects" in (await bench(files, Mounts(lent))).skipped
    assert list(lent.iterdir()) == []
    report = await report_of(bench(files, Mounts(lent), with_effects=True))
    assert len((lent / "calls").read_text()) > report.calls


async def test_only_mocked_examples_that_succeed_are_repeated(bench):
    examples = [MOCKED, {"input": {}}, MOCKED | {"error": "E_NO"}]
    errors = [{"code": "E_NO", "meaning": "No"}]
    result = await bench(skill(examples=examples, errors=errors, **HOST))

    assert (result.problems, result.report.examples) == ([], 1)
    assert "Examples that may have real effects did not run: 1 of 2." in result.warnings


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"confirm": True}, "it needs confirmation"),
        ({"smoke_test": False}, "`smoke_test: false` turns its examples off"),
        (HOST, "its examples may have real effects"),
    ],
)
async def test_nothing_to_measure_is_a_fault_only_with_a_budget(bench, settings, reason):
    free = await bench(skill(**settings))
    assert (free.report, free.problems) == (None, [])
    assert free.skipped.startswith(reason)

    limited = await bench(skill(budget={"cpu": "1s"}, **settings))
    [problem] = limited.problems
    assert f"The budget cannot be checked, since {reason}" in problem
    assert limited.skipped is None


async def test_a_failed_example_gives_no_report(bench):
    result = await bench(skill("1 / 0"))

    [problem] = result.problems
    assert result.report is None
    assert "skill.yaml:6: the example must succeed, but gave crashed" in problem


async def test_a_slow_skill_with_many_examples_is_cut_short(bench):
    result = await bench(skill("time.sleep(0.2)", [{"input": {}}] * 50), seconds=0.005)

    assert result.report.calls == 1
    assert result.warnings == ["Time ran out after 1 of 50 examples."]


def test_the_command_prints_a_table_or_json_and_fails_on_a_miss(tmp_path):
    write(tmp_path / "fits", skill(budget={"latency": "10s", "memory": "64Mi"}))
    write(tmp_path / "slow", skill("time.sleep(0.02)", budget={"latency": "10ms"}))
    write(tmp_path / "text", {"SKILL.md": "---\ndescription: Advises.\n---\nBe kind.\n"})
    write(tmp_path / "typo", skill(budget={"latncy": "10s"}))
    command = [SKILLCTL, "bench", "--seconds", "0.02"]

    done = subprocess.run([*command, "."], cwd=tmp_path, capture_output=True, text=True)
    rows = [line.split()[:2] for line in done.stdout.splitlines()[1:5]]
    assert rows == [["fits", "ok"], ["slow", "FAILED"], ["text", "skipped"], ["typo", "FAILED"]]
    assert "slow/skill.yaml:6: The latency at p95 is " in done.stdout
    assert "typo/skill.yaml:7: The limit 'latncy' cannot be read." in done.stdout
    assert done.returncode == 1

    done = subprocess.run([*command, "--json", tmp_path / "fits"], capture_output=True, check=True)
    [result] = json.loads(done.stdout)
    assert (result["ok"], result["report"]["version"]) == (True, 1)
    assert result["report"]["machine"].keys() == {"os", "architecture", "cores"}
