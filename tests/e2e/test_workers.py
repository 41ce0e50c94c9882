"""`isolation: worker`: one process keeps what it has loaded, inside the same sandbox."""

from tests.harness.site import refusal
from tests.harness.skills import probe, typed

BODY = """
model.calls += 1
exec(request["do"])
return {"calls": model.calls, "pid": os.getpid(), "id": os.environ["SKILL_REQUEST_ID"]}
"""


def counter(**settings):
    one = {"isolation": "worker", "scaling": {"max": 1}, "memory_limit": 64}
    files = typed(BODY, {"do": "string"}, **one | settings)
    return files | {"run.py": "import model\n" + files["run.py"], "model.py": "calls, kept = 0, []"}


def test_state_survives_calls_and_errors_but_no_fault(site):
    site.deploy("counter", counter(timeout_seconds=3))

    def call(do="", **headers):
        return site.call("counter", {"do": do}, headers)

    assert call().json()["calls"] == 1
    assert refusal(call("sys.exit('no')")) == (422, "skill_error")
    reply = call("print('x' * 200_000)", **{"X-Request-Id": "third"}).json()
    assert (reply["calls"], reply["id"]) == (3, "third")

    for fault, kind in (
        ("1 / 0", "crashed"),
        ("os.abort()", "crashed"),
        ("os._exit(0)", "invalid_output"),
        ("time.sleep(60)", "timeout"),
        ("model.kept.append(b'x' * 2**27); time.sleep(60)", "out_of_memory"),
    ):
        assert refusal(call(fault))[1] == kind
        assert call().json()["calls"] == 1


def test_a_model_that_fails_to_load_never_serves(serve):
    serve.put("counter", counter() | {"model.py": "raise OSError('no weights')"})
    assert "no weights" in serve.wait_stalled("counter", "CheckFailed")["message"]


def test_it_is_confined_like_any_call(serve):
    serve.deploy("probe", probe(isolation="worker"))
    attempts = (
        "socket.socket()",
        "os.listdir('..')",
        "os.kill(os.getppid(), 0)",
        "open('/proc/1/cmdline')",
    )
    assert {serve.probe(attempt) for attempt in attempts} == {"PermissionError"}


def test_what_an_earlier_call_left_running_is_never_a_later_result(serve):
    serve.deploy("counter", counter())
    linger = """
import threading
model.go = threading.Event()
model.thread = threading.Thread(target=lambda: (model.go.wait(), print('{"of": "another"}')))
model.thread.start()
sys.stdout = __import__("io").TextIOWrapper(sys.stdout.buffer)
"""
    assert serve.output("counter", {"do": linger})["calls"] == 1
    late = "print('{\"own\": 1}'); model.go.set(); model.thread.join()"
    late += "; os.system('echo {}'); sys.exit()"
    assert serve.output("counter", {"do": late}) == {"own": 1}
