"""Each bad call and each misbehaving skill gets its own error, and other calls go on."""

import random
from contextlib import suppress
from pathlib import Path

import pytest

from tests.harness.load import load
from tests.harness.site import refusal
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

UNRULY = typed(
    """
    if request["child"]:
        subprocess.Popen(["sleep", request["child"]], start_new_session=True)
    match request["act"]:
        case "hang":
            time.sleep(600)
        case "flood":
            while True:
                print("x" * 65536)
        case "hog":
            hoard = []
            while True:
                hoard.append(b"x" * 2**20)
        case "raise":
            raise RuntimeError("out of tea")
        case "wrong output":
            return {"count": "many"}
    return {"count": 1}
    """,
    inputs={"act": "string", "child": {"type": "string", "default": ""}},
    outputs={"count": "integer"},
    timeout_seconds=3,
    memory_limit=96,
)


def test_bad_requests(shared_site):
    shared_site.provide({"echo": echo()})

    def post(body):
        headers = {"Content-Type": "application/json"}
        return refusal(shared_site.http.post("/skills/echo", content=body, headers=headers))

    assert post(b'{"id": "a", "seconds": "soon"}') == (400, "invalid_input")
    assert post(b'["a"]') == (400, "invalid_input")
    assert post(b'{"id": ') == (400, "malformed_json")
    assert post(b'{"id": "%s"}' % (b"x" * 4 * 2**20)) == (413, "too_large")
    assert refusal(shared_site.call("absent", {})) == (404, "not_found")
    assert shared_site.output("echo", {"id": "a"})["id"] == "a"


def test_misbehaviour_spares_other_calls(shared_site):
    shared_site.provide({"unruly": UNRULY})
    expected = {
        "hang": (504, "timeout"),
        "flood": (502, "output_too_large"),
        "hog": (502, "out_of_memory"),
        "raise": (502, "crashed"),
        "wrong output": (502, "invalid_output"),
    }

    with load(shared_site, "unruly", lambda _: {"act": "behave"}, connections=2, rate=10) as others:
        seen = {act: refusal(shared_site.call("unruly", {"act": act})) for act in expected}

    assert seen == expected
    assert others.failures == []


def running(argument):
    """Whether a process has this argument. The testbed's processes are this machine's too."""
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if argument.encode() in path.read_bytes().split(b"\0"):
                return True
    return False


@pytest.mark.parametrize(("act", "status"), [("behave", 200), ("hang", 504)])
def test_children_end_with_their_call(shared_site, act, status):
    shared_site.provide({"unruly": UNRULY})
    seconds = f"120.{random.getrandbits(48)}"

    assert shared_site.call("unruly", {"act": act, "child": seconds}).status_code == status

    wait_for(lambda: not running(seconds), timeout=10)
