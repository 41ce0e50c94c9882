"""Numbers keep their digits and strings their escapes, by every way into a skill."""

import json
import subprocess

from tests.harness import sockets
from tests.harness.commands import SKILLCTL
from tests.harness.site import STREAM, refusal
from tests.harness.skills import typed
from tests.harness.workspaces import RemoteWorkspace

PRICE = "12345678901234567.89"
# It gives its input back twice, as a number and as text, so each direction shows by itself.
MIRROR = typed("", {"price": "number"}, {"price": "number", "text": "string"}, scope="public") | {
    "run.py": """\
import json, sys
price = json.load(sys.stdin, parse_float=str)["price"]
print('[event] seen {"price": %s}' % price)
print('{"price": %s, "text": %s}' % (price, json.dumps(price or "\\ud800")))
"""
}
MIRRORED = {"price": ("number", PRICE), "text": PRICE}


def exactly(text):
    return json.loads(text, parse_float=lambda digits: ("number", digits))


def events(body):
    return [exactly(line[5:]) for line in body.splitlines() if line.startswith(b"data:")]


def test_over_http_and_mcp(site):
    site.deploy("mirror", MIRROR)

    def ask(way, price):
        status, body = sockets.read(
            sockets.send(site, *way(site, "mirror", f'{{"price":{price}}}'))
        )
        assert status == 200, body
        return events(body) or [exactly(body)]

    assert ask(sockets.over_http, PRICE) == ask(sockets.over_http, f'"{PRICE}"') == [MIRRORED]
    progress = {"event": "seen", "data": {"price": ("number", PRICE)}}
    assert ask(sockets.as_events, PRICE) == [progress, MIRRORED]
    lone = {"price": 0, "text": "\ud800"}
    assert ask(sockets.over_http, 0) == [lone]

    for way in (sockets.over_mcp, sockets.over_older_mcp):
        result = ask(way, PRICE)[-1]["result"]
        assert result["structuredContent"] == exactly(result["content"][0]["text"]) == MIRRORED
        result = ask(way, 0)[-1]["result"]
        assert result["isError"] and "lone surrogate" in result["content"][0]["text"]
        assert exactly(result["content"][1]["text"]) == lone

    for body in ('{"price": 1e999}', '{"price": NaN}', '{"price": "\\ud800"}'):
        assert site.http.post("/skills/mirror", content=body).status_code == 400


def test_a_runs_progress_is_exact_or_says_that_it_was_left_out(site):
    data = f'{{"z": {PRICE}, "a": {2**70}, "none": null}}'
    body = f"print('[event] exact {data}'); print('[event] long', json.dumps(dict(x='x' * 3000)))"
    site.deploy("steps", typed(f"{body}; return {{}}"))
    id = site.submit("steps", {})
    site.run(id)
    exact, long, _ = events(site.http.get(f"/runs/{id}", headers=STREAM).content)
    assert list(exact["data"].items()) == list(exactly(data).items())
    assert long["data"] == {"left_out": "It has 3,008 characters, and a run keeps 2,048."}


def test_an_input_that_repeats_a_key_is_refused_by_every_way(serve):
    serve.deploy("mirror", MIRROR)
    twice, cause = '{"price": 1, "price": 2}', "the key 'price' appears twice"
    for way in (sockets.over_http, sockets.over_mcp, sockets.over_older_mcp):
        assert cause in sockets.read(sockets.send(serve, *way(serve, "mirror", twice)))[1].decode()
    command = [SKILLCTL, "call", "mirror", "--input", twice, "--server", serve.url]
    assert cause in subprocess.run(command, capture_output=True, text=True).stderr
    files = f"/workspaces/{RemoteWorkspace(serve).id}"
    reply = serve.http.patch(files, content='{"files": {"price": "1", "price": "2"}}')
    assert refusal(reply) == (400, "malformed_json") and cause in reply.text


def test_over_stdio(serve):
    serve.put("mirror", MIRROR)
    arguments = f'{{"name": "mirror", "input": {{"price": {PRICE}}}}}'
    _, request, _ = sockets.mcp_request("tools/call", "call_skill", arguments)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([SKILLCTL, "mcp", serve.folder], **pipes) as bridge:
        print(request, file=bridge.stdin, flush=True)
        assert exactly(bridge.stdout.readline())["result"]["structuredContent"] == MIRRORED


def test_with_skillctl_call(cluster):
    cluster.deploy("mirror", MIRROR)
    printed = cluster.skillctl("call", "mirror", "--input", f'{{"price": {PRICE}}}')
    assert exactly(printed) == MIRRORED


def test_a_plain_call_honours_its_idempotency_key(site):
    site.deploy("dice", typed("return {'roll': os.urandom(8).hex()}", {"n": "integer"}))
    first, again, other = (site.call("dice", {"n": n}, {"Idempotency-Key": "k"}) for n in (1, 1, 2))
    assert first.status_code == 200 and first.json() == again.json()
    assert refusal(other) == (409, "conflict")
