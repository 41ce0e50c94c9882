"""What a call can reach, proved from inside one, on a cluster that ignores NetworkPolicy."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.harness.cluster import ClusterSite
from tests.harness.servers import folder_server, host
from tests.harness.site import refusal
from tests.harness.skills import probe, typed
from tests.harness.waiting import wait_for

DENIED = "PermissionError"


def test_the_network_is_closed_until_it_is_asked_for(site, tmp_path):
    with folder_server(tmp_path) as url:
        fetch = f"urllib.request.urlopen('{url}').status"
        site.deploy("probe", probe())
        assert site.probe(fetch) == DENIED
        assert site.probe("socket.socket(type=socket.SOCK_DGRAM)") == DENIED

        if isinstance(site, ClusterSite):
            site.grant(network={"internet": True, "peers": [{"cidr": f"{host()}/32"}]})
        site.deploy("probe", probe(network=[{"cidr": f"{host()}/32"}]))
        assert site.probe(fetch) == "200"
        site.deploy("probe", probe(network=True))
        assert site.probe(fetch) == DENIED  # the server's address is not public

    if isinstance(site, ClusterSite):
        # The testbed enforces no NetworkPolicy, so this can only read the objects.
        wait_for(lambda: len(site.children("networkpolicies", "probe")) == 1)
        [own] = site.children("networkpolicies", "probe")
        internet = own["spec"]["egress"][1]["to"][0]["ipBlock"]
        assert internet["cidr"] == "0.0.0.0/0"
        assert {"10.0.0.0/8", "169.254.0.0/16"} <= set(internet["except"])
        shared = site.get("networkpolicy/skill-sandbox")["spec"]
        assert shared["policyTypes"] == ["Ingress", "Egress"]
        # Every skill pod may reach the gateways' port for runners, and nothing else.
        gateways = shared["ingress"][0]["from"][0]
        assert gateways["podSelector"]["matchLabels"]["app.kubernetes.io/component"] == "gateway"
        assert shared["egress"] == [
            {"to": [gateways], "ports": [{"protocol": "TCP", "port": 9091}]}
        ]


def test_write_delete_and_allowed_paths_hold_on_a_volume(site_with_volume):
    site, data = site_with_volume
    permissions = {
        "volumes": [{"claim": "data", "path": "/data"}],
        "allowed_paths": ["/data/open"],
        "workdir": "/data/open",
    }
    for filesystem, files in [
        ({}, ["file"]),
        ({"write": True}, ["file", "new"]),
        ({"write": True, "delete": True}, ["new"]),
    ]:
        site.deploy("probe", probe(permissions=permissions | {"filesystem": filesystem}))
        assert site.probe("open('file').read()") == "text"
        assert site.probe("open('../shut/file').read()") == DENIED
        for attempt in ("open('new', 'w')", "os.remove('file')", "os.remove('../shut/file')"):
            site.probe(attempt)
        assert sorted(path.name for path in (data / "open").iterdir()) == files
        assert (data / "shut/file").exists()


def test_a_call_cannot_reach_its_sibling_or_the_runner(site_with_volume):
    site, data = site_with_volume
    permissions = {"volumes": [{"claim": "data", "path": "/data"}], "workdir": "/data"}
    permissions["filesystem"] = {"write": True}
    site.deploy("probe", probe(scaling={"max": 1}, permissions=permissions))
    # The sibling says where it is in the one place that calls share, then waits to be released.
    note = data / "note"
    sibling = """(
        open(os.environ['HOME'] + '/mine', 'w').write('x'),
        pathlib.Path('note').write_text(str(os.getpid()) + ' ' + os.environ['HOME']),
        [time.sleep(0.01) for _ in iter(lambda: os.path.exists('note'), False)],
    )[0]"""
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.probe, sibling)
        told = wait_for(lambda: note.exists() and note.read_text())
        pid, workspace = told.split()
        outcomes = [
            site.probe(attempt)
            for attempt in (
                f"open('{workspace}/mine').read()",
                f"os.listdir('{workspace}/..')",
                f"open('/proc/{pid}/environ').read()",
                f"open('/proc/{pid}/fd/0').read()",
                f"os.kill({pid}, signal.SIGCONT)",
                "os.kill(os.getppid(), signal.SIGCONT)",
            )
        ]
        note.unlink()
        assert waiting.result() == "1"
    assert outcomes == [DENIED] * 6


def test_shared_memory_and_disk_are_each_calls_own(site):
    body = """
        import multiprocessing, tempfile
        seen = os.path.exists("/dev/shm/left")
        with open("/dev/shm/left", "wb") as shared, tempfile.TemporaryFile() as deleted:
            os.posix_fallocate(shared.fileno(), 0, request["memory"])
            os.posix_fallocate(deleted.fileno(), 0, request["disk"])
            if request["memory"] + request["disk"] > 2:
                time.sleep(600)
        with multiprocessing.Pool(2) as pool:
            return {"seen": seen, "sum": sum(pool.map(abs, [-1, -2]))}
    """
    sizes = {name: {"type": "integer", "default": 1} for name in ("memory", "disk")}
    site.deploy("user", typed(body, sizes, scaling={"max": 1}))
    assert refusal(site.call("user", {"memory": 300 << 20}))[1] == "out_of_memory"
    assert refusal(site.call("user", {"disk": 2_300_000_000})) == (502, "disk_full")
    assert site.output("user", {}) == site.output("user", {}) == {"seen": False, "sum": 3}


def test_a_skill_pod_answers_only_the_gateway(cluster):
    cluster.deploy("probe", probe())
    assert cluster.probe("os.kill(1, signal.SIGCONT)") == DENIED
    [pod] = cluster.children("pods", "probe")
    url = f"http://{pod['status']['podIP']}:8080/call"
    reply = httpx.post(url, json={"code": "1"}, headers=cluster.headers, trust_env=False)
    assert reply.status_code == 401
