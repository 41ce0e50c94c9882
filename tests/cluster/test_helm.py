"""The chart: its options, and life after an uninstall."""

import json
import shutil
import ssl

import httpx
import pytest
import trustme
import yaml

from skill_operator.api.platform import Platform
from skill_operator.gateway.cluster import model_keys
from tests.harness import api, platform
from tests.harness.argocd import Application
from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import ROOT, helm, kubectl
from tests.harness.platform import CHART
from tests.harness.skills import echo
from tests.harness.waiting import wait_for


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


def model(number, **fields):
    fields = {"name": f"m{number}", "url": "http://a.test/v1", "contextLength": 2000000} | fields
    return [f"models[{number}].{name}={value}" for name, value in fields.items()]


def test_only_the_gateway_gets_the_models_keys():
    settings = *model(0, apiKeySecret="a"), *model(1, apiKeySecret="a"), *model(2)
    bodies = filter(None, yaml.safe_load_all(template(*settings)))
    pods = {
        body["metadata"]["name"]: body["spec"]["template"]["spec"]
        for body in bodies
        if body["kind"] == "Deployment"
    }
    assert "model-keys" not in json.dumps(pods["skill-controller"])
    volumes, [container] = pods["skill-gateway"]["volumes"], pods["skill-gateway"]["containers"]
    secret = {"name": "a", "optional": True, "items": [{"key": "api-key", "path": "a"}]}
    assert {"name": "model-keys", "projected": {"sources": [{"secret": secret}]}} in volumes
    assert {"name": "model-keys", "mountPath": str(model_keys._FOLDER)} in container["volumeMounts"]
    [config] = [each for each in container["env"] if each["name"] == "SKILL_OPERATOR_CONFIG"]
    read = Platform(**json.loads(config["value"]), namespace="a", pod="a")
    assert [each.name for each in read.models] == ["m0", "m1", "m2"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (model(0, url="https://a:b@c.test"), "schema"),
        (model(0, apiKeyEnv="KEY"), "schema"),
        (model(0) + model(1, name="m0"), "are named m0"),
        (["policies.a.namespaces[0]=a", "policies.a.tokensPerHour.skill=-1"], "schema"),
    ],
)
def test_the_chart_refuses_mistaken_models(settings, message):
    with pytest.raises(AssertionError, match=message):
        template(*settings)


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


def assert_a_deleted_namespace_stops_nothing_else(cluster, doomed):
    """Both are among the chart's `namespaces`."""
    bindings = doomed.get("rolebindings")
    for binding in bindings["items"]:
        binding["metadata"] = {field: binding["metadata"][field] for field in ("name", "labels")}
    kubectl("delete", "namespace", doomed.namespace)
    kubectl("delete", "pods", "--all", "-n", SYSTEM, "--wait=false")
    platform.wait_healthy()
    put_and_wait(cluster, "other", echo())
    verdict, message = platform.doctor()["namespaces"]
    assert verdict == "error" and doomed.namespace in message

    kubectl("create", "namespace", doomed.namespace)
    doomed.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(bindings))
    put_and_wait(doomed, "echo", echo(3))
    assert json.loads(doomed.skillctl("call", "echo", "-i", '{"id": "a"}'))["edition"] == 3
    for pod in platform.pods("controller") + platform.pods("gateway"):
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def put_and_wait(site, name, files):
    """The site's own client cannot ask a gateway that speaks TLS."""
    site.put(name, files)
    for state in ("create", "condition=Ready"):
        site.kubectl("wait", f"skill/{name}", f"--for={state}", "--timeout=90s")


@pytest.mark.disruptive
@pytest.mark.last(1)
@pytest.mark.timeout(900)
def test_uninstall_and_then_argo_cd_installs_it_with_tls_for_some_namespaces(cluster, adopt):
    leaving, outside, doomed = (adopt(ClusterSite()) for _ in range(3))
    leaving.put("echo", echo())
    outside.put("echo", echo())
    traffic = cluster.deploy("echo", echo(1))["traffic"]
    cluster.deploy("echo", echo(2))
    cluster.skillctl("rollback", "echo")
    leaving.wait_ready("echo")
    outside.wait_ready("echo")
    values = platform.restore_later()
    authority = trustme.CA()
    certificate = authority.issue_cert("gateway.test")
    pair = {"tls.crt": certificate.cert_chain_pems[0], "tls.key": certificate.private_key_pem}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}}
    secret["stringData"] = {name: pem.bytes().decode() for name, pem in pair.items()}
    kubectl("apply", "-n", SYSTEM, "-f", "-", stdin=json.dumps(secret))

    helm("uninstall", "skill-operator", "-n", SYSTEM, "--wait")
    leaving.close()
    app = Application("skill-operator", "operator.yaml", SYSTEM)
    try:
        wait_for(lambda: not api.get(f"namespace/{leaving.namespace}", missing_ok=True))
        shutil.copytree(ROOT / CHART, app.folder / CHART)
        listed = [cluster.namespace, doomed.namespace]
        settings = {"namespaces": listed, "gateway": {"tlsSecret": "tls"}}
        app.body["spec"]["source"]["helm"]["valuesObject"] = values | settings
        app.push()
        app.wait_health("Healthy")

        outside.put("other", echo())
        assert json.loads(cluster.skillctl("call", "echo", "-i", '{"id": "a"}'))["edition"] == 1
        wait_for(lambda: outside.condition("echo", "Ready")["reason"] == "NamespaceNotServed")
        for kind in ("Ready", "Serving"):
            assert outside.condition("echo", kind)["status"] == "False"

        trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        address = api.get("service/skill-gateway", SYSTEM)["spec"]["clusterIP"]
        with httpx.Client(verify=trust, trust_env=False) as client:
            name = {"sni_hostname": "gateway.test"}
            assert client.get(f"https://{address}:8080/healthz", extensions=name).is_success
            with pytest.raises(httpx.ConnectError):
                client.get(f"http://{platform.pods('gateway')[0]['status']['podIP']}:8080/healthz")
        assert app.status()["sync"]["status"] == "Synced"

        assert_a_deleted_namespace_stops_nothing_else(cluster, doomed)
        assert [skill["metadata"]["name"] for skill in outside.get("skills")["items"]] == ["echo"]
    finally:
        app.close()
        # This is also the test of an install with the default values.
        platform.upgrade(json.dumps({"image": values["image"]}))
        cluster.reconnect()
        outside.reconnect()
    assert cluster.wait_stalled("echo", "RolledBack")["traffic"] == traffic
    assert cluster.output("echo", {"id": "a"})["edition"] == 1
    outside.wait_ready("echo")
