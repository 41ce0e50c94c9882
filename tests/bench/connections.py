"""What a grant adds to a connection and to a request: under `serve`, or inside the testbed.

One program times its own requests, as a skill and as a plain process. On the cluster that process
runs in the skill's own container. Under `serve` it dials an address, and so looks up no name.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

from tests.bench.measuring import REQUEST, in_turns, processes, row, skill, wrk
from tests.harness.cluster import ClusterSite
from tests.harness.commands import node_folder
from tests.harness.hosts import KEY, PUBLIC, Hosts, proxies_among
from tests.harness.serve import ServeSite
from tests.harness.skills import typed
from tests.harness.waiting import wait_for

TIMING = """
import socket, ssl, statistics
host, port, tls = request["host"], request["port"], ssl.create_default_context()
head = f"HTTP/1.1\\r\\nHost: {host}\\r\\nAuthorization: {os.environ.get('KEY', 'none')}\\r\\n"
tls.load_verify_locations(os.path.join(os.path.dirname(__file__), "ca.pem"))

def connect():
    plain = socket.create_connection((request["address"] or host, port))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return tls.wrap_socket(plain, server_hostname=host)

def get(connection, path="/echo", end=b"}"):
    connection.sendall(f"GET {path} {head}\\r\\n".encode())
    reply = connection.recv(1 << 20)
    assert reply.startswith(b"HTTP/1.1 200"), reply
    while not reply.endswith(end):
        reply = reply[-8:] + connection.recv(1 << 20)
    return connection

def milliseconds(action, times):
    took = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        took.append(time.perf_counter() - started)
    return 1000 * statistics.median(took)

kept = get(connect())
return {
    "connection": milliseconds(lambda: get(connect()).close(), 40),
    "request": milliseconds(lambda: get(kept), 200),
    "download": milliseconds(lambda: get(kept, "/zeros?mebibytes=50", b"\\r\\n0\\r\\n\\r\\n"), 1),
}
"""
HOST = "a.public.example"
FIELDS = {"host": "string", "port": "integer", "address": "string"}


def measure():
    with tempfile.TemporaryDirectory() as name, closing(Hosts(Path(name))) as hosts:
        folder = Path(name)
        with closing(_site(folder, hosts)) as site:
            address = PUBLIC if node_folder() else "127.0.0.1"
            for work, grant, dialled in (
                ("By address", {"cidr": f"{address}/32"}, address),
                ("Passed through", hosts.grant("a.public"), ""),
                ("With a credential", hosts.grant("a.public", credential=KEY), ""),
            ):
                files = typed(TIMING, FIELDS, network=[grant], timeout_seconds=120)
                site.deploy("timing", files | {"ca.pem": hosts.ca_file.read_text()})
                _compare(work, site, hosts, {"host": HOST, "port": hosts.port, "address": dialled})
            row(
                "The proxy's resident memory, after all that",
                _proxy_mebibytes(site),
                None,
                "MiB",
                at_most=50,
            )
            _calls(site, hosts)


def _site(folder, hosts):
    if not node_folder():
        (folder / "env").write_text("KEY=a-key-of-a-usual-length-0123456789")
        options = "--env-file", folder / "env", *hosts.serve_options()
        return ServeSite(folder / "skills", folder / "log", *options, env=hosts.env(), quiet=True)
    site = ClusterSite()
    site.grant(**hosts.policy(internet=True))
    site.apply("v1", "Secret", "keys", stringData={"KEY": "a-key-of-a-usual-length-0123456789"})
    return site


def _plainly(site, asked):
    if node_folder():
        [pod] = wait_for(lambda: len(pods := site.children("pods", "timing")) == 1 and pods)
        program = "python3", "/var/lib/skill/scratch/skill/run.py"
        words = "exec", "-i", "-c", "runner", pod["metadata"]["name"], "--", *program
        command = ["kubectl", "-n", site.namespace, *words]
    else:
        command = [sys.executable, site.folder / "timing/run.py"]
        asked = asked | {"address": "127.0.0.1"}
    return json.loads(subprocess.check_output(command, input=json.dumps(asked).encode()))


def _compare(work, site, hosts, asked):
    """The two take turns, since a shared machine's speed drifts."""
    rounds = [(site.output("timing", asked), _plainly(site, asked)) for _ in range(15)]
    hosts.seen.clear()
    for figure, goal in (("connection", 2), ("request", 1)):
        more = median(ours[figure] - plain[figure] for ours, plain in rounds)
        base = median(plain[figure] for _, plain in rounds)
        row(f"{work}: more for a {figure} than {base:.2f} ms", more, None, "ms", at_most=goal)
    sides = zip(*rounds, strict=True)
    ours, plain = (50_000 / median(each["download"] for each in side) for side in sides)
    print(f"| {work}: a download | {ours:.0f} MiB/s | {plain:.0f} MiB/s |", flush=True)


def _proxy_mebibytes(site):
    if node_folder():
        folders = [each for pod in site.children("pods", "timing") for each in processes(pod)]
    else:
        folders = site.child_processes()
    statuses = [(each / "status").read_text() for each in proxies_among(folders)]
    return max(int(re.search(r"VmHWM:\s+(\d+)", text)[1]) for text in statuses) / 1024


def _calls(site, hosts):
    """Shows what a grant adds to a call that makes no connection."""
    site.provide({"plain": skill(), "granted": skill(network=[hosts.grant("a.public")])})

    def latency(name):
        url = f"{site.url}{site.prefix}/skills/{name}"
        return lambda: wrk(url, REQUEST, site.headers, connections=1, seconds=1)[1]

    plain, granted = in_turns(latency("plain"), latency("granted"))
    print(f"| A call with a grant; with none | {granted:.2f} ms | {plain:.2f} ms |", flush=True)
