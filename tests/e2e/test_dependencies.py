"""Requirements are installed from a private index, and other languages run under the same rules."""

import json
import ssl
from urllib.parse import urlsplit

import pytest
import trustme

from tests.harness import index, platform
from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import kubectl, skillctl, testbed
from tests.harness.serve import ServeSite
from tests.harness.servers import folder_server, serving
from tests.harness.site import refusal
from tests.harness.skills import probe, typed
from tests.harness.waiting import wait_for

VERSIONS = "__import__('outer').VERSION, __import__('inner').VERSION"
GPU = "example.com/gpu"
PRIVATE_NPM = {
    "SKILL.md": "---\ndescription: Needs a private package.\n---\nRun scripts/main.js.\n",
    "package.json": '{"dependencies": {"private": "1"}}',
    "scripts/main.js": 'console.log(require("private"));\n',
    "scripts/other.py": "",  # With both languages it needs no other image.
}


def packages():
    sdist = {"sourceonly-1.0.tar.gz": b"never opened"}
    return index.wheel("outer", "1.0", ["inner"]) | index.wheel("inner", "1.0") | sdist


def assert_installs_and_reports(site):
    site.deploy("probe", probe() | {"requirements.txt": "outer\n"})
    assert site.probe(VERSIONS) == "('1.0', '1.0')"
    assert site.probe("socket.socket()") == "PermissionError"
    assert index.PASSWORD not in site.probe("os.environ")

    for requirement, quoted in (("outer>=9", "outer>=9"), ("sourceonly", "no usable wheels")):
        site.put("probe", probe() | {"requirements.txt": requirement})
        wait_for(
            lambda words=quoted: words in site.wait_stalled("probe", "InstallFailed")["message"]
        )
        assert index.PASSWORD not in site.health("probe")["message"]
    assert site.probe(VERSIONS) == "('1.0', '1.0')"


def test_under_serve(adopt, tmp_path):
    with serving(index.index(packages())) as url:
        address = url.replace("//", f"//{index.USER}:{index.PASSWORD}@")
        variables = {"UV_DEFAULT_INDEX": f"{address}/simple", "UV_NO_CACHE": "1"}
        assert_installs_and_reports(
            adopt(ServeSite(tmp_path / "s", tmp_path / "log", env=variables))
        )


@pytest.mark.cluster
@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_a_private_index_and_the_charts_pod_settings(adopt):
    files, authority, tls = packages(), trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("index.test").configure_cert(tls)
    login = {"username": index.USER, "password": index.PASSWORD}
    for kind, field, data in (
        ("Secret", "stringData", login | {"token": index.NPM_TOKEN}),
        ("ConfigMap", "data", {"ca.crt": authority.cert_pem.bytes().decode()}),
    ):
        body = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "index"}, field: data}
        kubectl("apply", "-n", SYSTEM, "-f", "-", stdin=json.dumps(body))
    capacity = json.dumps({"status": {"capacity": {GPU: "8"}, "allocatable": {GPU: "8"}}})
    kubectl("patch", "node/testbed", "--subresource=status", "--type=merge", "-p", capacity)
    placement = {
        "nodeSelector": {"kubernetes.io/hostname": "testbed"},
        "tolerations": [{"key": "skills", "operator": "Exists"}],
    }

    with (
        serving(index.index(files, query="?signed=a%2Fb"), tls=tls) as url,
        serving(index.proxy_to((urlsplit(url).hostname, urlsplit(url).port))) as proxy,
        platform.reconfigured(
            packageIndex={
                "url": "https://index.test/simple",
                "proxy": proxy,
                "credentialsSecret": "index",
                "caConfigMap": "index",
            },
            npmRegistry={"url": "https://index.test/npm", "credentialsSecret": "index"},
            skillPods=placement,
            imagePullSecrets=["registry"],
            registryOverride="localhost",
            # With one pod of each, the upgrade takes half as long.
            controller={"replicas": 1},
            gateway={"replicas": 1},
        ),
    ):
        cluster = adopt(ClusterSite())
        files |= index.tarball("private", "1.0.0")
        cluster.put("node", PRIVATE_NPM)
        assert_installs_and_reports(cluster)
        cluster.wait_ready("node")
        assert cluster.output("node", {"script": "scripts/main.js"})["stdout"] == "1.0.0\n"
        stored = cluster.kubectl("get", "all,configmaps,skillrevisions", "-o", "yaml")
        assert index.PASSWORD not in stored and index.NPM_TOKEN not in stored
        files |= index.wheel("inner", "2.0")
        cluster.kubectl("delete", "pods", "--all")
        assert cluster.probe(VERSIONS) == "('1.0', '1.0')"
        run = cluster.run(cluster.submit("probe", {"code": VERSIONS}))
        assert run["output"] == {"result": "('1.0', '1.0')"}

        cluster.grant(images=["example.com/*"], maxResources={GPU: 1})
        settings = {"image": "example.com/busybox:testbed", "resources": {"limits": {GPU: 1}}}
        cluster.deploy("placed", typed("", entrypoint="run.sh", **settings) | {"run.sh": "echo {}"})
        assert cluster.run(cluster.submit("placed", {}))["phase"] == "Succeeded"
        of_deployment, of_job = (pod["spec"] for pod in cluster.children("pods", "placed"))
    for spec in (of_deployment, of_job):
        assert spec["nodeSelector"] == placement["nodeSelector"]
        assert placement["tolerations"][0] in spec["tolerations"]
        assert spec["imagePullSecrets"] == [{"name": "registry"}]
        assert spec["containers"][0]["image"] == "localhost/busybox:testbed"
        assert spec["containers"][0]["resources"]["limits"][GPU] == "1"


def test_a_missing_program_points_to_image(site):
    site.put("probe", probe(dependencies={"apt": ["no-such-program"]}))
    message = site.wait_stalled("probe", "CheckFailed")["message"]
    assert "no-such-program" in message and "`image`" in message


def test_an_image_with_no_python_and_no_libc_keeps_the_rules(cluster, tmp_path):
    cluster.grant(images=["localhost/busybox:*"])
    with folder_server(tmp_path) as url:
        script = f"""
        grep -q hang && sleep 100
        wget -q -O page {url} 2>errors
        printf '{{"python": "%s", "network": "%s"}}' "$(which python3)" "$(cat errors)"
        """
        settings = {
            "image": "localhost/busybox:testbed",
            "entrypoint": "run.sh",
            "timeout_seconds": 3,
        }
        cluster.deploy("tiny", typed("", {"do": "string"}, **settings) | {"run.sh": script})
        output = cluster.output("tiny", {"do": "fetch"})
    assert output["python"] == ""
    assert "not permitted" in output["network"] or "denied" in output["network"]
    assert refusal(cluster.call("tiny", {"do": "hang"})) == (504, "timeout")


def test_node_runs_on_the_charts_node_image(cluster, tmp_path):
    testbed("load", "localhost/node:testbed")
    skillctl("init", "greeter", "--language", "node", cwd=tmp_path)
    cluster.deploy(
        "greeter", {path.name: path.read_text() for path in (tmp_path / "greeter").iterdir()}
    )
    [pod] = cluster.children("pods", "greeter")
    assert pod["spec"]["containers"][0]["image"] == "localhost/node:testbed"
    [example, *_] = cluster.http.get("/skills/greeter").json()["examples"]
    assert cluster.output("greeter", example["input"])
