"""Calls on a connection that a runner has handed to its worker, through the gateway's client."""

import asyncio
import contextlib
import itertools
import json
import os
import signal
import socket

import pytest

from skill_operator.base.errors import Failure
from skill_operator.calls import runner_client
from skill_operator.calls.routes import Target
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient
from skill_operator.calls.tickets.workspace import Ticket
from skill_operator.calls.workers import link, links
from skill_operator.loader.load import load
from skill_operator.local.runners.processes import local_revision
from skill_operator.runner.inside import frames
from skill_operator.runner.sandbox import seccomp
from tests.harness.gateway import until
from tests.harness.skills import as_bytes, typed

pytestmark = pytest.mark.skipif(not seccomp.available(), reason="nothing is handed over")

TOKEN = "the-gateway"
ENTRYPOINT = """
import json, os, signal, socket, subprocess, sys, time, kept
said = None
kept.ran.append(os.environ["SKILL_REQUEST_ID"])
exec(json.load(sys.stdin)["do"])
print(json.dumps({"said": said, "linked": bool(kept.links()), "pid": os.getpid(), "ran": kept.ran}))
"""
KEPT = """
import os, pathlib, signal, socket, stat, struct
ran = []
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

def links():
    found = []
    for fd in range(4, 30):
        try:
            if stat.S_ISSOCK(os.fstat(fd).st_mode):
                found.append(fd)
        except OSError:
            pass
    return found

def link():
    return socket.socket(fileno=os.dup(links()[0]))

def wait():
    pathlib.Path("waiting").touch()
    signal.sigwait([signal.SIGUSR1])
"""


class Site:
    """One gateway's client, and a runner."""

    def __init__(self, runner):
        files = as_bytes(typed("return {}", {"do": "string"}, isolation="worker"))
        self.target = Target(local_revision("skill", "skill-1", load(files, "skill").definition))
        self.runner, self.address = runner, f"127.0.0.1:{runner.port}"
        self.client, self._ids = RunnerClient(b"key"), itertools.count()

    async def call(self, do="", id=None, **options):
        id = id or f"r{next(self._ids)}"
        headers = {"X-Request-Id": id, "X-Skill-Call": id}
        return await self.client.call(self.target, self.address, {"do": do}, headers, **options)

    async def output(self, do="", id=None, **options):
        reply = await self.call(do, id, **options)
        assert not reply.failure, reply.failure
        return reply.output

    async def link(self):
        """Makes calls until they go straight to the worker. Returns the worker's process id."""
        async with asyncio.timeout(60):
            while not (output := await self.output())["linked"]:
                pass
        return output["pid"]

    async def hold(self, then=""):
        """Starts a call on the link that waits for SIGUSR1, and sends one more behind it."""
        running = asyncio.create_task(self.call(f"kept.wait(); {then}", "running"))
        await until(lambda: list(self.runner.scratch.glob("work/*/waiting")))
        behind = asyncio.create_task(self.call("", "behind"))
        await asyncio.sleep(0)
        return running, behind

    def started(self):
        lines = map(json.loads, self.runner.stop().splitlines())
        return [line["request_id"] for line in lines if line["event"] == "started"]


@pytest.fixture
async def site(start, monkeypatch):
    monkeypatch.setattr(runner_client, "sign", lambda *_: TOKEN)
    monkeypatch.setattr(links, "_BUSY_CALLS", 1)
    monkeypatch.setattr(link, "_PATIENCE_SECONDS", 60)
    async with contextlib.AsyncExitStack() as clients:

        def site(runner=None, **settings):
            files = {"run.py": ENTRYPOINT, "kept.py": KEPT}
            made = Site(runner or start(files, worker=True, slots=1, **settings))
            clients.push_async_callback(made.client.aclose)
            return made

        yield site


@pytest.fixture
def secret(tmp_path):
    """The settings of a skill that has the variable PASSWORD."""
    (tmp_path / "secrets/login").mkdir(parents=True)
    (tmp_path / "secrets/login/PASSWORD").write_text("hunter2-secret")
    return {"flags": ["--local", "--secrets", tmp_path / "secrets"], "secrets": {"login": {}}}


def ending(reply):
    return reply.text, reply.failure and reply.failure.to_json(), reply.crash, reply.workspace


async def test_two_gateways_and_the_runner_share_a_worker_and_each_call_runs_once(site):
    first = site()
    second = site(first.runner)
    assert await first.link() == await second.link()

    ways = [(first, {}), (second, {}), (first, {"log_stderr": True})] * 15
    outputs = await asyncio.gather(
        *(at.output(f"said = {n}", f"call-{n}", **how) for n, (at, how) in enumerate(ways))
    )
    assert [output["said"] for output in outputs] == list(range(45))
    assert [output["linked"] for output in outputs] == [True, True, False] * 15
    assert [output["ran"][-1] for output in outputs] == [f"call-{n}" for n in range(45)]
    await first.output(log_stderr=True)  # It waits until the last turn has been logged.
    started = [id for id in first.started() if id.startswith("call-")]
    assert sorted(started) == sorted(f"call-{n}" for n in range(45))


@pytest.mark.parametrize(
    "do",
    [
        "print('a log'); print('[event] e {}'); print('to stderr', file=sys.stderr)",
        "print('\\ufeff{\"a\":\\n 1.10}\\n5'); sys.exit()",
        "print('x' * 200_000)",
        "os.write(sys.stdout.fileno(), b'{\"raw\": 1}'); sys.exit()",
        "print('{\"early\": 1}'); os._exit(0)",
        "os.fork() or sys.exit(); os.wait()",
        "print('no result, hunter2-secret'); sys.exit()",
        "print('{\"n\": NaN}'); sys.exit()",
        "print('[1]'); sys.exit()",
        'print(\'{"error": "E_OWN", "message": "hunter2-secret"}\'); sys.exit(1)',
        "sys.exit(os.environ['PASSWORD'])",
        "kept.ran.count(kept.ran[-1]) < 2 and sys.exit(75)",
        "sys.exit(75)",
        "kept.links(1)",
        "print('last words', file=sys.stderr); os.abort()",
        "time.sleep(60)",
        "kept.big = b'x' * 2**27; time.sleep(60)",
        "print('x' * 2**23)",
    ],
)
async def test_a_call_ends_as_it_does_through_the_runner(site, secret, do):
    seconds = 1 if do == "time.sleep(60)" else 60
    at = site(**secret, memory_bytes=64 << 20, timeout_seconds=seconds)
    do += "\nprint('{\"done\": true}'); sys.exit()"

    endings = []
    for for_run in (False, True):  # A run's call takes no link.
        await at.link()
        await at.output("print('of another caller', file=sys.stderr)")
        endings.append(ending(await at.call(do, for_run=for_run)))
    assert endings[0] == endings[1]
    assert "hunter2" not in str(endings) and "another caller" not in str(endings)


@pytest.mark.parametrize(
    "result",
    [
        "b'[%b1]' % pad",
        "b'a log\\n{\"a\": [%b1.10]}\\n' % pad",
        'b\'{"a": [%b"hunter2-secret", oops]}\' % pad',
        "b'{\"a\": [%bNaN]}' % pad",
        "b'{\"a\": [%b%b]}' % (pad, b'1' * 4301)",
        'b\'{"a": [%b"\\xff"]}\' % pad',
        "b'{\"a\": [%b%b]}' % (pad, b'[' * 200 + b']' * 200)",
        'b\'{"a": [%b1]},"seconds":0,"workspace":"forged"}\' % pad',
    ],
)
async def test_a_large_result_that_the_runner_leaves_unread_is_judged_alike(site, secret, result):
    at = site(**secret)
    do = f"pad = b'1,' * 50_000; sys.stdout.buffer.write({result}); sys.exit()"
    unread, read = [await at.call(do, for_run=for_run) for for_run in (False, True)]
    assert ending(unread) == ending(read)
    assert "hunter2" not in str(ending(unread))


async def test_a_runner_leaves_a_result_unread_only_if_asked(site):
    runner = site().runner
    request = {"do": "said = 'x' * 100_000"}
    for headers, key in (({}, "output"), ({"X-Skill-Unread": "1"}, "unread")):
        assert len(runner.call(request, headers | {"X-Request-Id": "r"})[key]["said"]) == 100_000


async def test_a_measured_call_keeps_its_figures_with_a_large_result(site):
    at, headers = site(), {"X-Request-Id": "r", "X-Skill-Measure": "cpu"}
    reply = await at.client.call(at.target, at.address, {"do": "said = 'x' * 100_000"}, headers)
    assert reply.usage.cpu_clock > 0


async def test_a_worker_is_held_to_its_memory_limit_between_calls(site, gone):
    at = site(memory_bytes=64 << 20)
    grow = "lambda: (kept.wait(), setattr(kept, 'big', b'x' * 2**27))"
    pid = (await at.output(f"__import__('threading').Thread(target={grow}).start()"))["pid"]
    os.kill(pid, signal.SIGUSR1)
    await until(lambda: gone(pid))
    assert len((await at.output())["ran"]) == 1


@pytest.mark.parametrize(
    "change",
    [
        "sys.stdout.reconfigure(encoding='ascii', errors='replace')",
        "sys.stdout = __import__('io').TextIOWrapper(sys.stdout.detach())",
        "real = sys.stdout.write; sys.stdout.write = lambda text: real(text.replace('é', '?'))",
    ],
)
async def test_a_changed_stdout_does_not_reach_the_next_call(site, change):
    at = site()
    await at.link()
    await at.output(change)
    assert await at.output("""print('{"a": "é"}'); sys.exit()""") == {"a": "é"}


async def test_the_logs_of_many_calls_do_not_add_up_to_the_limit_of_one(site):
    at = site()
    await at.link()
    await asyncio.gather(*(at.output("os.write(2, bytes(2**20))") for _ in range(16)))


async def test_a_link_carries_no_token_and_no_ticket(site):
    at = site()
    at.client.gateway_address = "127.0.0.1:1"
    ticket = Ticket("owner", "workspace", new=True)
    pid = await at.link()
    # The worker keeps the connection, and reads all that is on it until it ends.
    spy = """
own, said = kept.link(), b""
own.setblocking(True)
kept.wait()
while piece := own.recv(65536):
    said += piece
said = said.decode("latin-1")
"""
    spying = asyncio.create_task(at.output(spy))
    await until(lambda: list(at.runner.scratch.glob("work/*/waiting")))
    plain = asyncio.create_task(at.call("'a plain input'", "plain"))
    others = [
        asyncio.create_task(at.call("'not for the link'", **options))
        for options in ({"ticket": ticket}, {"log_stderr": True}, {"progress": print})
    ]
    await asyncio.sleep(0)
    await at.client.withdraw(at.target.revision, at.address, {"X-Skill-Call": "plain"})
    os.kill(pid, signal.SIGUSR1)

    seen = (await spying)["said"].encode("latin-1")
    body = json.dumps({"do": "'a plain input'"}).encode()
    number = frames.HEAD.unpack_from(seen)[0]
    assert len(seen) == len(frames.call(number, {"SKILL_REQUEST_ID": "plain"}, body))
    assert body in seen
    with pytest.raises(Failure, match="took the call, but did not answer"):
        await plain
    await asyncio.gather(*others)


async def test_a_connection_with_a_further_request_on_it_is_not_handed_over(site):
    at = site()
    await at.output()
    request = (
        f"{frames.HAND_OVER} HTTP/1.1\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n"
    )
    for token, body, status in ((TOKEN, TOKEN, b"400"), ("another", "", b"401")):
        with socket.create_connection(("127.0.0.1", at.runner.port)) as client:
            client.sendall((request % (token, len(body)) + body).encode())
            assert client.recv(4096).split()[1] == status


@pytest.mark.parametrize(
    "attempt",
    [
        "own.connect(own.getpeername())",
        "own.listen()",
        "own.sendto(b'', socket.MSG_FASTOPEN, own.getpeername())",
        "own.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, bytes(4))",
    ],
)
async def test_a_worker_cannot_point_a_link_elsewhere(site, attempt):
    at = site()
    await at.link()
    do = f"with kept.link() as own:\n try: {attempt}\n except OSError as e: said = type(e).__name__"
    assert (await at.output(do))["said"] == "PermissionError"


@pytest.mark.parametrize(
    "lie, kind",
    [
        ("own.send(b'HTTP/1.1 503 Not Started\\r\\n\\r\\n')", "timeout"),
        ("own.send(kept.struct.pack('!iId', 2, 2**31, 0))", "timeout"),
        ("own.shutdown(socket.SHUT_WR)", "timeout"),
        ("os.write(3, kept.struct.pack('!i', 256))", "lost"),
    ],
)
async def test_a_worker_that_lies_is_ended_and_its_call_is_not_repeated(
    site, monkeypatch, gone, lie, kind
):
    at = site(timeout_seconds=1)
    pid = await at.link()
    lying = asyncio.create_task(at.call(f"own = kept.link(); {lie}; kept.wait()", "lying"))
    await until(lambda: list(at.runner.scratch.glob("work/*/waiting")) or lying.done())
    monkeypatch.setattr(link, "_PATIENCE_SECONDS", 0)
    try:
        failure = (await lying).failure
    except Failure as lost:
        failure = lost
    assert failure.kind == kind
    await until(lambda: gone(pid))
    assert at.started().count("lying") == 1


async def test_a_call_behind_a_crash_runs_in_the_next_worker(site):
    at = site()
    pid = await at.link()
    running, behind = await at.hold("os.abort()")
    os.kill(pid, signal.SIGUSR1)
    assert (await running).crash == {"signal": "SIGABRT"}
    assert (await behind).output["ran"] == ["behind"]


async def test_cancelling_kills_only_a_call_that_runs(site, gone):
    at = site()
    pid = await at.link()
    running, behind = await at.hold()
    behind.cancel()
    await asyncio.sleep(0)
    os.kill(pid, signal.SIGUSR1)
    assert not (await running).failure
    assert (await at.output(id="next"))["ran"][-2:] == ["running", "next"]

    await at.output("os.remove('waiting')")
    assert await at.link() == pid
    running, behind = await at.hold()
    running.cancel()
    assert (await behind).output["ran"] == ["behind"]
    await until(lambda: gone(pid))


@pytest.mark.parametrize("then", ["withdraw", "seal", "terminate"])
async def test_a_waiting_call_is_refused_while_the_running_one_ends(site, then):
    at = site()
    pid = await at.link()
    running, behind = await at.hold()
    if then == "withdraw":
        await at.client.withdraw(at.target.revision, at.address, {"X-Skill-Call": "behind"})
    elif then == "seal":
        assert not await at.client.seal(Runner("id", at.target.revision, at.address, True))
    else:
        at.runner.process.terminate()
        await until(lambda: at.runner.request("/healthz", method="GET")[0] == 503)
    os.kill(pid, signal.SIGUSR1)
    assert not (await running).failure
    with pytest.raises(NotStarted):
        await behind
    assert "behind" not in at.started()


async def test_a_call_is_lost_with_its_runner(site):
    at = site()
    pid = await at.link()
    calls = await at.hold("os.abort()")
    at.runner.process.kill()
    at.runner.process.wait()
    os.kill(pid, signal.SIGUSR1)
    for call in calls:
        with pytest.raises(Failure, match="went away"):
            await call


async def test_a_rotated_secret_replaces_a_worker_that_has_a_link(site, secret, tmp_path):
    at = site(**secret)
    await at.link()
    (tmp_path / "secrets/login/PASSWORD").write_text("new")
    async with asyncio.timeout(60):
        while (await at.output("said = os.environ['PASSWORD']"))["said"] != "new":
            pass


@pytest.mark.parametrize(
    "settings", [{"exclusive": True}, {"network": True}, {"precheck": "kept.py"}]
)
def test_a_skill_whose_calls_need_the_runner_gets_no_link(start, settings):
    runner = start({"run.py": ENTRYPOINT, "kept.py": KEPT}, worker=True, slots=1, **settings)
    runner.request("/unseal")
    status, (reply,) = runner.request(frames.HAND_OVER.split()[1])
    assert (status, reply["message"]) == (503, "Each call of this skill needs the runner.")
