"""Calls that are runs: asked for with `Prefer`, or to a skill with `mode: job`."""

import json

import pytest

from tests.harness.site import STREAM, events, refusal
from tests.harness.skills import echo, sample, typed


def test_a_run_is_validated_first_and_made_once_for_each_key(site):
    site.deploy("echo", echo(mode="job"))
    assert site.output("echo", {"id": "waited for"})["id"] == "waited for"
    later = {"Prefer": "respond-async", "Idempotency-Key": "k"}
    assert refusal(site.call("echo", {}, later)) == (400, "invalid_input")

    id = site.submit("echo", {"id": "a"}, later)
    assert site.run(id)["output"] == {"id": "a", "edition": 1}
    assert site.submit("echo", {"id": "a"}, later) == id
    assert site.call("echo", {"id": "a"}, {"Idempotency-Key": "k"}).headers["Location"].endswith(id)
    assert refusal(site.call("echo", {"id": "b"}, later)) == (409, "conflict")


def test_a_result_arrives_exactly(site):
    value = {"none": None, "huge": 2**70, "list": [None, {"a": None}]}
    site.deploy(
        "odd", typed(f"return {value} if request['all'] else {{'none': None}}", {"all": "boolean"})
    )
    ids = [site.submit("odd", {"all": everything}) for everything in (True, False)]
    assert [site.run(id)["output"] for id in ids] == [value, {"none": None}]

    site.deploy("same", typed("return request", {"any": "object"}, mode="job"))
    request = {"any": {"z": 1.0, "a": 2**70}}
    assert json.dumps(site.output("same", request)) == json.dumps(request)


def test_timeout_memory_and_cancellation_each_have_their_error(site):
    body = "time.sleep(request['seconds']); return {'size': len(b'x' * request['bytes'])}"
    inputs = {"seconds": "number", "bytes": "integer"}
    site.deploy("greedy", typed(body, inputs, mode="job", timeout_seconds=8, memory_limit=64))
    slow, large, unwanted = (
        site.submit("greedy", {"seconds": seconds, "bytes": size})
        for seconds, size in ((60, 0), (0, 2**29), (60, 0))
    )
    site.run(unwanted, "Running")
    assert site.http.delete(f"/runs/{unwanted}").status_code == 202
    kinds = [site.run(id)["error"]["kind"] for id in (slow, large, unwanted)]
    assert kinds == ["timeout", "out_of_memory", "cancelled"]


@pytest.mark.parametrize("mode", ["deployment", "job"])
def test_progress_arrives_while_the_skill_still_runs(site, mode):
    body = """
    for step in range(3):
        print("[event] step", json.dumps({"n": step}), flush=True)
    time.sleep(request["seconds"])
    return {"done": True}
    """
    site.deploy("steps", typed(body, {"seconds": "number"}, mode=mode, timeout_seconds=120))
    steps = [("progress", {"event": "step", "data": {"n": n}}) for n in range(3)]
    with site.http.stream("POST", "/skills/steps", json={"seconds": 0}, headers=STREAM) as reply:
        assert list(events(reply)) == [*steps, ("result", {"done": True})]

    id = site.submit("steps", {"seconds": 100})
    with site.http.stream("GET", f"/runs/{id}", headers=STREAM) as reply:
        stream = events(reply)
        assert [next(stream) for _ in steps] == steps
        assert site.run(id, "Running")["progress"]["data"] == {"n": 2}
        site.http.delete(f"/runs/{id}")
        assert next(stream)[1]["phase"] == "Cancelled"


def test_the_manifest_sample_reports_its_scan(site):
    site.deploy("prune-old-exports", sample("manifest"))
    path, request = "/skills/prune-old-exports", {"directory": "."}
    with site.http.stream("POST", path, json=request, headers=STREAM) as reply:
        assert list(events(reply)) == [
            ("progress", {"event": "scan_completed", "data": {"eligible": 0}}),
            ("result", {"deleted_count": 0, "deleted": []}),
        ]


def test_a_large_result_keeps_its_order_and_a_key_tells_types_apart(site):
    body = """
    rows = json.dumps([{"y": 1, "x": "a"}] * 20_000, separators=(",", ":"))
    print('{"z":%s,"sent":%s}' % (rows, TEXT.replace(" ", "").strip()))
    sys.exit()
    """
    files = typed(body, {"any": "object"}, mode="job")
    files["run.py"] = files["run.py"].replace("json.load(sys.stdin)", "TEXT := sys.stdin.read()")
    site.deploy("exact", files)

    def send(text):
        return site.http.post("/skills/exact", content=text, headers={"Idempotency-Key": "k"})

    sent = '{"any":{"n":12345678901234567.89,"b":1}}'
    reply = send(sent)
    rows = ",".join(['{"y":1,"x":"a"}'] * 20_000)
    expected = f'{{"z":[{rows}],"sent":{sent}}}'
    shown = site.http.get(site.url + reply.headers["Location"])
    assert (reply.text == expected, expected in shown.text) == (True, True), reply.text[-200:]

    reordered = send('{"any": {"b": 1, "n": 12345678901234567.89}}')
    assert reordered.headers["Location"] == reply.headers["Location"]
    for other in (sent.replace(":1}", ":true}"), sent.replace(".89", ".88")):
        assert refusal(send(other)) == (409, "conflict")


def test_a_retryable_failure_under_a_key_says_to_use_a_new_one(serve):
    serve.deploy("busy", typed("sys.exit(75)"))
    error = serve.call("busy", {}, {"Idempotency-Key": "one"}).json()
    assert error["retryable"] and "new Idempotency-Key" in error["hint"]


def test_white_space_does_not_count_toward_the_limit_of_a_result(serve):
    serve.deploy("rows", typed("return {'rows': [0] * request['n']}", {"n": "integer"}, mode="job"))
    assert len(serve.output("rows", {"n": 400_000})["rows"]) == 400_000
    assert refusal(serve.call("rows", {"n": 530_000})) == (502, "output_too_large")
