"""The chart: its options, an upgrade under load, and life after an uninstall."""

import json
import shutil
import ssl
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import trustme
import yaml

from tests.harness import platform
from tests.harness.argocd import Application
from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import ROOT, helm, kubectl, kubectl_get, testbed
from tests.harness.load import load
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

CHART = "charts/skill-operator"


def template(*settings):
    return helm("template", CHART, "--set=image.repository=a", *(f"--set={s}" for s in settings))


@pytest.mark.parametrize(
    "setting", ["gateway.replica=2", "runs.maxRunning=0", "packageIndex.url=https://a:b@c.test"]
)
def test_the_schema_refuses_a_mistaken_value(setting):
    with pytest.raises(AssertionError, match="schema"):
        template(setting)


def test_optional_objects():
    def kinds(*settings):
        return {body["kind"] for body in yaml.safe_load_all(template(*settings)) if body}

    wanted = "ingress.host=a.test", "httpRoute.parentRefs[0].name=a"
    wanted += tuple(f"monitoring.{name}=true" for name in ("serviceMonitor", "alerts", "dashboard"))
    assert "PodDisruptionBudget" in kinds()
    assert kinds(*wanted) - kinds() == {
        "Ingress",
        "HTTPRoute",
        "ServiceMonitor",
        "PrometheusRule",
        "ConfigMap",
    }


def test_view_and_edit_take_in_the_kinds(cluster):
    for role in ("view", "edit"):
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

    def may(user, *action):
        try:
            return bool(cluster.kubectl("auth", "can-i", *action, f"--as={user}"))
        except AssertionError:
            return False

    wait_for(lambda: may("view", "list", "skills") and may("edit", "create", "skillruns"))
    assert not may("view", "get", "skillruns")
    assert not may("edit", "create", "skillrevisions")
    assert not may("edit", "patch", "skills", "--subresource=status")


@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_an_upgrade_to_a_new_image_under_load(cluster):
    names = [f"echo-{number}" for number in range(5)]
    for name in names:
        cluster.put(name, echo(scaling={"max": 1}))
    before = [cluster.wait_ready(name)["traffic"] for name in names]
    values = json.loads(helm("get", "values", "skill-operator", "-n", SYSTEM, "-o", "json"))
    old = "{repository}:{tag}".format(**values["image"])
    values["image"]["tag"] += "-next"
    testbed("ctr", "images", "tag", old, f"{old}-next")
    stale = [{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns/0"}]
    crd = "crd/skillruns.skill-operator.dev"
    kubectl("patch", crd, "--field-manager=helm", "--type=json", "-p", json.dumps(stale))

    def rolled():
        deployments = cluster.get("deployments")["items"]
        new = [
            d for d in deployments if d["spec"]["template"]["spec"]["containers"][0]["image"] != old
        ]
        rolling.append(
            sum(
                d["status"].get("replicas") != 1 or "updatedReplicas" not in d["status"]
                for d in new
            )
        )
        return len(new) == len(names) and not rolling[-1]

    rolling = []
    with load(cluster, names[0], rate=32) as calls, ThreadPoolExecutor() as pool:
        upgrade = pool.submit(platform.upgrade, json.dumps(values))
        wait_for(rolled, timeout=240)
        upgrade.result()
    assert calls.failures == []
    assert 1 <= max(rolling) <= 3
    assert [cluster.health(name)["traffic"] for name in names] == before
    assert len(cluster.get("skillrevisions")["items"]) == len(names)
    assert (
        "SKILL "
        in cluster.kubectl(
            "get", crd, "-o", "jsonpath={..additionalPrinterColumns[0].name} "
        ).upper()
    )


@pytest.mark.disruptive
@pytest.mark.timeout(900)
def test_uninstall_and_then_argo_cd_installs_it_with_tls_for_one_namespace(cluster, adopt):
    leaving, outside = adopt(ClusterSite()), adopt(ClusterSite())
    leaving.deploy("echo", echo())
    traffic = cluster.deploy("echo", echo(1))["traffic"]
    cluster.deploy("echo", echo(2))
    cluster.skillctl("rollback", "echo")
    values = helm("get", "values", "skill-operator", "-n", SYSTEM, "-o", "json")
    authority = trustme.CA()
    certificate = authority.issue_cert("gateway.test")
    pair = {"tls.crt": certificate.cert_chain_pems[0], "tls.key": certificate.private_key_pem}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}}
    secret["stringData"] = {name: pem.bytes().decode() for name, pem in pair.items()}
    kubectl("apply", "-n", SYSTEM, "-f", "-", stdin=json.dumps(secret))

    helm("uninstall", "skill-operator", "-n", SYSTEM, "--wait")
    app = Application("skill-operator", "operator.yaml", SYSTEM)
    try:
        kubectl("delete", "namespace", leaving.namespace)
        shutil.copytree(ROOT / CHART, app.folder / CHART)
        settings = {"namespaces": [cluster.namespace], "gateway": {"tlsSecret": "tls"}}
        app.body["spec"]["source"]["helm"]["valuesObject"] = json.loads(values) | settings
        app.push()
        app.wait_health("Healthy")

        outside.put("echo", echo())
        assert json.loads(cluster.skillctl("call", "echo", "-i", '{"id": "a"}'))["edition"] == 1
        cluster.put("other", echo())
        cluster.kubectl("wait", "skill/other", "--for=create", "--timeout=90s")
        cluster.kubectl("wait", "skill/other", "--for=condition=Ready", "--timeout=90s")
        assert outside.get("skills")["items"] == []

        trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        address = kubectl_get("service/skill-gateway", "-n", SYSTEM)["spec"]["clusterIP"]
        with httpx.Client(verify=trust, trust_env=False) as client:
            name = {"sni_hostname": "gateway.test"}
            assert client.get(f"https://{address}:8080/healthz", extensions=name).is_success
            with pytest.raises(httpx.ConnectError):
                client.get(f"http://{platform.pods('gateway')[0]['status']['podIP']}:8080/healthz")
        assert app.status()["sync"]["status"] == "Synced"
    finally:
        app.close()
        platform.upgrade(values)
        cluster.reconnect()
    assert cluster.wait_stalled("echo", "RolledBack")["traffic"] == traffic
    assert cluster.output("echo", {"id": "a"})["edition"] == 1
