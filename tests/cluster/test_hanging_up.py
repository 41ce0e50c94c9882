"""A call whose caller has gone does not start, even if it already waits inside a pod."""

import json
from types import SimpleNamespace

from tests.harness import platform, sockets
from tests.harness.skills import echo, typed
from tests.harness.waiting import wait_for

BODY = """
print("[event] started", flush=True)
time.sleep(request["seconds"])
log.finished.append(request["id"])
return {"finished": log.finished}
"""


def test_a_call_behind_another_gateways_is_withdrawn(cluster):
    one = {"isolation": "worker", "concurrency": 1, "scaling": {"min": 1, "max": 1}}
    files = typed(BODY, {"id": "string", "seconds": "number"}, **one)
    files |= {"run.py": "import log\n" + files["run.py"], "log.py": "finished = []"}
    cluster.deploy("tally", files)
    pods = platform.pods("gateway")

    def send(pod, way, id, seconds=0):
        url = f"http://{pod['status']['podIP']}:8080"
        gateway = SimpleNamespace(url=url, headers=cluster.headers)
        arguments = json.dumps({"id": id, "seconds": seconds})
        return sockets.send(gateway, *way(cluster, "tally", arguments))

    for pod in pods:
        assert sockets.read(send(pod, sockets.over_http, "ready"))[0] == 200
    started = send(pods[0], sockets.as_events, "started", seconds=5)
    assert started.getresponse().readline() == b"event: progress\n"
    waiting = send(pods[1], sockets.over_http, "waiting")
    wait_for(lambda: "\nskill_gateway_calls_in_flight 0.0" not in platform.metrics(pods[1]))
    waiting.close()
    started.close()

    _, body = sockets.read(send(pods[1], sockets.over_http, "next"))
    assert json.loads(body)["finished"] == ["ready", "ready", "started", "next"]


def test_a_queued_run_is_cancelled_and_a_running_one_goes_on(cluster):
    cluster.deploy("job", echo(mode="job", scaling={"max": 1}, timeout_seconds=200))

    def phases():
        return sorted(
            run.get("status", {}).get("phase", "") for run in cluster.get("skillruns")["items"]
        )

    connections = []
    for expected in (["Running"], ["Queued", "Running"]):
        request = sockets.over_http(cluster, "job", '{"id": "a", "seconds": 150}')
        connections.append(sockets.send(cluster, *request))
        wait_for(lambda expected=expected: phases() == expected)
    for connection in connections:
        connection.close()
    wait_for(lambda: phases() == ["Cancelled", "Running"])
