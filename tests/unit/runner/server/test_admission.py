"""Which calls start: tokens, the queue, sealing, draining, and a Job's single call."""

import json
import os
import select
import signal
import socket

import pytest

# Waits for SIGUSR1 if its input is "wait".
WAITER = """
    import json, os, signal
    if input() == '"wait"':
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        print("[event] waiting", json.dumps({"pid": os.getpid()}))
        signal.sigwait([signal.SIGUSR1])
    print(os.getpid())
"""


def finish(response, running):
    os.kill(running["pid"], signal.SIGUSR1)
    assert json.loads(response.read())["output"] == running["pid"]


def test_a_runner_that_cannot_listen_prepares_nothing(start, tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(json.JSONDecodeError):
        start("", flags=["--local", f"--port={taken.getsockname()[1]}"])
    assert "Address already in use" in capfd.readouterr().err
    assert not (tmp_path / "r0/scratch").exists()


def test_only_health_needs_no_token(start):
    runner, stranger = start(WAITER), {"Authorization": "Bearer another"}
    assert runner.request("/healthz", headers=stranger, method="GET")[0] == 200
    assert runner.request("/check", headers=stranger, method="GET")[0] == 401
    assert runner.request("/call", "x" * (2 << 20), stranger)[0] == 401
    assert runner.request("/call", None, stranger | {"Content-Length": "1000"})[0] == 401
    assert runner.request("/call", None, {"Content-Length": str(9 << 20)})[0] == 413


def test_a_connection_carries_many_calls(start):
    connection = start(WAITER).send("/call", {})
    first, client = connection.getresponse().read(), connection.sock
    connection.request("POST", "/call", "{}", {"Authorization": "Bearer the-gateway"})
    assert json.loads(connection.getresponse().read())["output"] != json.loads(first)["output"]
    assert connection.sock is client


def test_concurrent_calls_get_their_own_answers(start, background):
    runner = start("print(input())")
    calls = [background(runner.output, [n]) for n in range(300)]
    assert [call.result() for call in calls] == [[n] for n in range(300)]
    assert "warm_parent_lost" not in runner.stop()


@pytest.mark.parametrize("then", ["finish", "seal", "terminate"])
def test_the_queue_is_bounded_and_refused_on_closing(start, then):
    runner = start(WAITER, slots=1)
    _, response, running = runner.begin("wait")
    waiting = [runner.send("/call", {}) for _ in range(21)]
    assert select.select([connection.sock for connection in waiting], [], [], 30)[0]
    if then == "finish":
        finish(response, running)
    elif then == "seal":
        assert runner.request("/seal")[1] == [{"idle": False}]
    else:
        runner.process.terminate()
    statuses = sorted(connection.getresponse().status for connection in waiting)
    assert statuses == ([200] * 20 + [503] if then == "finish" else [503] * 21)


def test_an_exclusive_runner_serves_only_while_unsealed(start):
    runner = start(WAITER, exclusive=True, slots=1)
    assert runner.request("/call", {})[0] == 503
    runner.request("/unseal")
    assert runner.output()
    assert runner.request("/seal")[1] == [{"idle": True}]
    assert runner.request("/call", {})[0] == 503


def test_sigterm_refuses_new_calls_and_finishes_running_ones(start, until):
    runner = start(WAITER, flags=[])
    _, response, running = runner.begin("wait")
    runner.process.terminate()
    until(lambda: runner.request("/healthz", method="GET")[0] == 503)
    assert runner.request("/call", {})[0] == 503
    finish(response, running)
    assert runner.process.wait() == 0


def test_a_jobs_call_runs_once_and_waits_to_be_acknowledged(start):
    runner = start(WAITER, flags=["--once", "--local"])
    connection, _, running = runner.begin("wait")
    connection.close()
    _, response, replayed = runner.begin("wait")
    assert replayed == running
    finish(response, running)
    assert runner.output() == running["pid"]
    assert runner.request("/ack")[0] == 200
    assert runner.process.wait() == 0


def test_sigterm_interrupts_a_jobs_call(start, until, gone):
    runner = start(WAITER, flags=["--once", "--local"])
    _, response, running = runner.begin("wait")
    runner.process.terminate()
    assert json.loads(response.read())["error"]["kind"] == "interrupted"
    assert runner.process.wait() == 0
    until(lambda: gone(running["pid"]))
