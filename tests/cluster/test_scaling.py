"""Pods follow the calls in flight, down to none, and no call fails either way."""

from tests.harness.load import load
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


def test_up_under_load_down_to_zero_and_awake_again(cluster):
    def replicas():
        return cluster.children("deployments", "echo")[0]["spec"]["replicas"]

    cluster.deploy("echo", echo(concurrency=2, scaling={"min": 0, "max": 3}))
    with load(cluster, "echo", connections=1, rate=4) as trickle:
        with load(cluster, "echo", lambda id: {"id": id, "seconds": 0.5}, connections=8) as rush:
            wait_for(lambda: replicas() == 3)
        wait_for(lambda: replicas() == 1 == len(cluster.children("pods", "echo")))
    assert trickle.failures + rush.failures == []

    wait_for(lambda: replicas() == 0)
    assert cluster.health("echo")["ready"]
    assert cluster.output("echo", {"id": "wake"})["id"] == "wake"
