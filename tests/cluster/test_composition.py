"""Nested calls across namespaces and images, and workflows that outlive the operator's pods."""

from collections import Counter

import pytest

from tests.harness import platform
from tests.harness.cluster import ClusterSite
from tests.harness.commands import ROOT
from tests.harness.composition import calling, result_of, workflow
from tests.harness.skills import echo, edited, sample, typed
from tests.harness.waiting import wait_for
from tests.harness.workspaces import RemoteWorkspace


def test_another_namespace_must_admit_the_calling_one_and_the_first_caller(cluster, adopt):
    other = adopt(ClusterSite())
    other.deploy("echo", echo())
    cluster.put("parent", calling(f"{other.namespace}/echo", scope="public"))
    assert "no skill" in cluster.wait_stalled("parent", "DependencyMissing")["message"]

    other.put("echo", echo(scope=cluster.namespace))
    cluster.wait_ready("parent")
    code, insider, outsider = "call('echo', id='a')", cluster.caller("one"), adopt(ClusterSite())
    wait_for(lambda: result_of(cluster, code, headers=insider).get("id") == "a")
    stranger = outsider.caller("two")
    assert result_of(cluster, code, headers=stranger) == {"status": 404, "kind": "not_found"}
    for caller, reached in ((insider, [f"{other.namespace}__echo"]), (stranger, [])):
        trust = cluster.http.get("/skills/parent/trust", headers=caller).json()
        assert trust["reach"]["skills"] == reached
    other.put("broken", echo(timeout_seconds="soon"))
    wait_for(lambda: other.health("broken").get("stalled"))
    assert other.http.get("/skills?all=true", headers=stranger).json() == {"skills": []}

    other.deploy("echo", echo(2, scope=cluster.namespace, version="2.0.0"))


def test_a_skill_that_needs_another_container_calls_a_job_with_that_image(cluster):
    image, folder = "localhost/busybox:testbed", ROOT / "examples/other-container"
    cluster.grant(images=[image])
    tool, _ = edited(sample(folder / "gzip-size-v1"), "manifest.yaml", "busybox:1.37", image)
    cluster.provide({"gzip-size-v1": tool, "redundancy-v1": sample(folder / "redundancy-v1")})
    assert cluster.output("redundancy-v1", {"text": "again " * 1000})["percent"] > 90


def test_jobs_that_fill_every_slot_still_get_their_children(cluster):
    job = {"mode": "job", "timeout_seconds": 120, "scaling": {"max": 8}}
    cluster.provide({"echo": echo(**job), "parent": calling("echo", **job)})
    code = {"code": "call('echo', id='a')"}
    ids = [cluster.submit("parent", code) for _ in range(8)]  # A namespace has 7 of the 10 slots.
    results = [cluster.run(id, timeout=240).get("output") for id in ids]
    assert results == [{"result": {"id": "a", "edition": 1}}] * 8


@pytest.mark.disruptive
def test_a_run_survives_the_controller_and_the_gateways_and_is_then_undone(cluster):
    def step(id, **more):
        undo = {"uses": "mark", "with": {"id": f"undo-{id}"}}
        return {"id": id, "uses": "mark", "with": {"id": id}, "undo": undo, **more}

    body = """
    with open(request["id"] + "-" + os.urandom(4).hex(), "w"):
        time.sleep(5 if request["id"] in ("b", "undo-b") else 0)
    return {} if request["id"] != "c" else sys.exit("no luck")
    """
    steps = [step("a"), step("b", needs="a"), step("c", needs="b")]
    mark = typed(body, {"id": "string"}, workspace=True, scaling={"min": 0}, timeout_seconds=60)
    cluster.provide({"mark": mark, "saga": workflow(steps)})
    workspace = RemoteWorkspace(cluster)
    id = cluster.submit("saga", {}, workspace.header)
    name = id.rpartition("__")[2]

    def reaches(state):
        progress = cluster.get(f"skillrun/{name}").get("status", {}).get("progress", {})
        return progress.get("data") == {"step": "b", "state": state}

    wait_for(lambda: reaches("running"))
    platform.crash_leader()
    platform.crash(platform.pods("gateway")[0])
    wait_for(lambda: reaches("undoing"))
    platform.crash_leader()
    platform.wait_healthy()
    cluster.reconnect()

    error = cluster.run(id, "Failed")["error"]
    assert "step c" in error["message"] and "Undone: b, a." in error["message"]
    calls = Counter(path.rpartition("-")[0] for path in workspace.listing())
    assert calls.pop("c", 1) == 1 and calls == dict.fromkeys(["a", "b", "undo-b", "undo-a"], 1)
    wait_for(lambda: len(cluster.get("skillruns")["items"]) == 1)


@pytest.mark.disruptive
def test_a_step_whose_run_was_deleted_is_not_repeated(cluster):
    wait = {"id": "b", "uses": "echo", "needs": "a", "with": {"id": "b", "seconds": 100}}
    steps = [{"id": "a", "uses": "echo", "with": {"id": "a"}}, wait]
    cluster.provide({"echo": echo(timeout_seconds=120), "flow": workflow(steps)})
    id = cluster.submit("flow", {})

    def runs():
        specs = (
            (run["metadata"]["name"], run["spec"]) for run in cluster.get("skillruns")["items"]
        )
        return {spec["origin"].get("step", {}).get("step"): name for name, spec in specs}

    wait_for(lambda: "b" in runs())
    cluster.kubectl("delete", "skillrun", runs()["a"])
    platform.crash_leader()
    cluster.kubectl(
        "patch", "skillrun", runs()["b"], "--type=merge", "-p", '{"spec":{"cancel":true}}'
    )
    assert "were deleted" in cluster.run(id, "Failed")["error"]["message"]
