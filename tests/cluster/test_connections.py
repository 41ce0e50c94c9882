"""Runners hold every grant on a cluster that ignores NetworkPolicy.

Each address that is dialled here is the testbed's own, and has a server that the test started.
"""

import json

from tests.harness import api
from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import node_folder, testbed
from tests.harness.hosts import (
    KEY,
    PUBLIC,
    PUBLIC_V6,
    command,
    musl_client,
    toolbox,
    toolbox_settings,
)
from tests.harness.servers import forwarder, host, service
from tests.harness.skills import probe
from tests.harness.waiting import wait_for

DENIED = "PermissionError"


def dial(site, address, port):
    """Says `ok`, or what connecting raised."""
    result = site.probe(f"socket.create_connection(({address!r}, {port}), 20).close()")
    return "ok" if result == "None" else result


def test_the_internet_is_only_public_addresses_whatever_a_name_resolves_to(cluster, hosts):
    port = hosts.plain_port
    cluster.grant(network={"internet": True})
    cluster.deploy("probe", probe(network=True))
    [pod] = cluster.children("pods", "probe")

    for public in (PUBLIC, PUBLIC_V6, "a.public.example", "a.six.example"):
        assert dial(cluster, public, port) == "ok"
    for private in (host(), f"::ffff:{host()}", "a.private.example", "a.cluster.example"):
        assert dial(cluster, private, port) == DENIED
    for own in ("127.0.0.1", "0.0.0.0", "localhost", pod["status"]["podIP"]):
        assert dial(cluster, own, 8080) == DENIED
    assert dial(cluster, f"skill-gateway.{SYSTEM}", 8080) == DENIED
    assert [container["name"] for container in pod["spec"].get("initContainers", [])] == []

    cluster.grant(
        network={"internet": True, "withInternet": [{"cidr": f"{host()}/32", "ports": [port]}]}
    )
    wait_for(lambda: dial(cluster, "a.private.example", port) == "ok")
    assert dial(cluster, "a.private.example", hosts.port) == DENIED


def test_peers_and_a_kubernetes_grant_reach_only_what_they_name(cluster, adopt, hosts, tmp_path):
    databases, port = adopt(ClusterSite("databases")), hosts.plain_port
    peer = {"namespace": databases.namespace, "ports": [5432]}
    rules = [{"resources": ["pods"], "verbs": ["list"]}]
    cluster.grant(network={"peers": [peer], "internet": True}, kubernetes=rules)
    asked = [peer | {"pod_labels": {"app": "orders"}}, {"cidr": f"{PUBLIC}/32", "ports": [port]}]
    cluster.put("probe", probe(network=asked) | musl_client(tmp_path))
    pods = {app: forwarder(databases, app, {"app": app}, port) for app in ("orders", "wages")}
    services = {app: service(databases, app, {"app": app}) for app in pods}
    cluster.wait_ready("probe")

    for address in (pods["orders"], services["orders"], f"orders.{databases.namespace}"):
        assert dial(cluster, address, 5432) == "ok"
    for address in (pods["wages"], services["wages"], f"wages.{databases.namespace}"):
        assert dial(cluster, address, 5432) == DENIED
    assert [dial(cluster, PUBLIC, each) for each in (port, hosts.port)] == ["ok", DENIED]
    assert dial(cluster, "kubernetes.default", 443) == DENIED
    assert dial(cluster, forwarder(databases, "later", {"app": "orders"}, port), 5432) == "ok"

    with_musl = f"[os.environ['SKILL_DIR'] + '/client', 'orders.{databases.namespace}', '5432']"
    assert "200 OK" in cluster.probe(f"subprocess.run({with_musl}, capture_output=True).stdout")

    cluster.deploy("probe", probe(kubernetes=rules))
    assert cluster.probe(f"api('/api/v1/namespaces/{cluster.namespace}/pods')") == "200"
    assert dial(cluster, "kubernetes.default", 443) == "ok"
    for address, its_port in ((PUBLIC, port), (host(), port), (pods["orders"], 5432)):
        assert dial(cluster, address, its_port) == DENIED


def test_a_host_reaches_a_private_address_only_by_a_policy_and_no_other_name_is_resolved(
    cluster, hosts
):
    cluster.grant(**hosts.policy())
    grants = hosts.grant("a.private"), hosts.grant("a.cluster"), hosts.grant("a.public")
    cluster.deploy("toolbox", toolbox(), toolbox_settings(*grants))

    for name in ("a.private", "a.cluster"):
        [warning] = command(cluster, f"curl {hosts.url(name)}")["warnings"]
        assert "is not public" in warning and "network.peers" in warning
    by_address = command(cluster, f"curl {PUBLIC}:{hosts.plain_port}")["warnings"][0]
    assert by_address.endswith(f"- {{cidr: {PUBLIC}/32, ports: [{hosts.plain_port}]}}")
    assert (
        "refused"
        in command(cluster, f"curl {hosts.url(f'{cluster.namespace}.public')}")["warnings"][0]
    )
    assert hosts.seen == []

    cluster.grant(**hosts.policy(peers=[{"cidr": f"{host()}/32"}]))
    wait_for(lambda: command(cluster, f"curl {hosts.url('a.private')}")["exit_code"] == 0)
    asked = (node_folder() / "log/coredns.log").read_text()
    assert "a.private.example" in asked and cluster.namespace not in asked


def test_only_the_proxy_has_the_secret_and_follows_its_rotation_and_its_own_restart(cluster, hosts):
    cluster.grant(**hosts.policy())
    cluster.apply("v1", "Secret", "keys", stringData={"OTHER": "x"})
    settings = toolbox_settings(hosts.grant("key.public", credential=KEY))
    cluster.put("toolbox", toolbox(), settings=settings)
    assert "secret key: KEY" in cluster.wait_stalled("toolbox", "PodsFailing")["message"]
    cluster.apply("v1", "Secret", "keys", stringData={"KEY": "first-key\n"})
    cluster.wait_ready("toolbox")

    def key_seen():
        reply = command(cluster, f'curl -sf -H "Authorization: $KEY" {hosts.url("key.public")}')
        return reply["exit_code"] == 0 and hosts.seen[-1]["headers"]["Authorization"]

    assert key_seen() == "first-key"
    [pod] = cluster.children("pods", "toolbox")
    [runner], [proxy] = pod["spec"]["containers"], pod["spec"]["initContainers"]
    mounted = [
        {each["name"] for each in container["volumeMounts"]} for container in (runner, proxy)
    ]
    assert mounted[0].isdisjoint(mounted[1])
    assert {each["name"] for each in pod["spec"]["volumes"] if "secret" in each} <= mounted[1]

    cluster.apply("v1", "Secret", "keys", stringData={"KEY": "second-key"})
    cluster.kubectl("annotate", "pods", "--all", "nudge=1")  # the kubelet then looks at once
    wait_for(lambda: key_seen() == "second-key")

    def status():
        return api.get(f"pod/{pod['metadata']['name']}", cluster.namespace)["status"]

    id = wait_for(lambda: status()["initContainerStatuses"][0].get("containerID"))
    testbed("ctr", "tasks", "kill", "--signal=KILL", id.removeprefix("containerd://"))
    wait_for(lambda: status()["initContainerStatuses"][0]["restartCount"] == 1 and key_seen())
    assert status()["containerStatuses"][0]["restartCount"] == 0


def test_jobs_and_foreign_images_have_hosts_and_credentials(cluster, hosts, tmp_path):
    testbed("load", "localhost/node:testbed")
    cluster.grant(**hosts.policy())
    cluster.apply("v1", "Secret", "keys", stringData={"KEY": "real-key"})
    network = [hosts.grant("key.public", credential=KEY), hosts.grant("a.public")]
    fetch = f"""
        for (const url of {json.dumps([hosts.url("key.public", "/job"), hosts.url("a.public")])})
            console.log((await fetch(url, {{headers: {{authorization: process.env.KEY}}}})).status);
    """
    document = {"SKILL.md": "---\ndescription: Fetches.\n---\nRun it.\n"}
    settings = {"permissions": {"network": network}}
    cluster.put(
        "node", document | {"scripts/fetch.mjs": fetch}, settings=settings | {"mode": "job"}
    )
    script = f"""
        $SKILL_DIR/client a.public.example {hosts.plain_port}
        wget -qO- {hosts.url("a.public", plain=True)}
    """
    files = document | {"scripts/get.sh": script} | musl_client(tmp_path)
    cluster.deploy("busybox", files, settings | {"image": "localhost/busybox:testbed"})
    cluster.wait_ready("node")

    musl, wget = cluster.output("busybox", {"script": "scripts/get.sh"})["stdout"].splitlines()
    assert (musl, json.loads(wget)["at"]) == ("HTTP/1.1 200 OK", PUBLIC)
    assert cluster.output("node", {"script": "scripts/fetch.mjs"})["stdout"].split() == ["200"] * 2
    assert hosts.requests_for("/job")[0]["headers"]["Authorization"] == "real-key"
    wait_for(lambda: cluster.children("jobs", "node")[0]["status"].get("succeeded"))
    cluster.kubectl("delete", "pods", "-l", "skill-operator.dev/run", "--grace-period=0", "--force")
    assert "key.public.example" in cluster.skillctl("logs", "node", "--hosts")
