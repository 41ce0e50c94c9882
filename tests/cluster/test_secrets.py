"""A Secret reaches a skill that is granted it, follows its rotation, and shows nowhere else."""

from importlib.metadata import distribution

import yaml

from tests.harness.cluster import SYSTEM, ClusterSite
from tests.harness.commands import ROOT, kubectl
from tests.harness.servers import orders_database, postgresql
from tests.harness.skills import probe

NAME = "order-totals-v1"


def example_with_its_driver(namespace):
    """The driver travels in the skill's folder here, so that no package index is needed."""
    files = {path.name: path.read_bytes() for path in (ROOT / "examples" / NAME).glob("*.*")}
    manifest = yaml.safe_load(files["skill.yaml"])
    del manifest["dependencies"]
    manifest["permissions"]["network"][0]["namespace"] = namespace
    manifest["timeout_seconds"] = 20  # each call compiles the driver, on cores that others share
    libraries = {
        file.as_posix(): file.read_binary()
        for name in ("pg8000", "scramp", "asn1crypto", "python-dateutil")
        for file in distribution(name).files
        if file.suffix == ".py" or file.name == "METADATA"
    }
    return files | libraries | {"skill.yaml": yaml.safe_dump(manifest)}


def rotate(cluster, name, **values):
    cluster.apply("v1", "Secret", name, stringData=values)
    # The kubelet would take up to 90 s to look again. Any change to the pod makes it look now.
    cluster.kubectl("annotate", "pods", "--all", "--overwrite", f"nudge={hash(str(values))}")


def test_the_postgresql_example_follows_a_rotated_password(cluster, adopt, tmp_path_factory):
    databases = adopt(ClusterSite("databases"))
    text = (ROOT / "examples/order-totals-policy.yaml").read_text()
    policy = yaml.safe_load(text.replace("databases", databases.namespace))["spec"]
    cluster.grant(**policy | {"namespaces": [cluster.namespace]})
    with postgresql(tmp_path_factory.mktemp("pg")) as (port, sql):
        sql("CREATE TABLE orders AS SELECT 'c-1' customer, unnest('{1.5,2}'::numeric[]) amount")
        sql("CREATE USER reader PASSWORD 'first-secret'; GRANT SELECT ON orders TO reader")
        login = orders_database(databases, port) | {"user": "reader", "database": "postgres"}
        cluster.apply(
            "v1", "Secret", "orders-reader", stringData=login | {"password": "first-secret"}
        )
        cluster.deploy(NAME, example_with_its_driver(databases.namespace))
        assert cluster.output(NAME, {"customer": "c-1"}) == {"orders": 2, "total": 3.5}
        assert cluster.call(NAME, {"customer": "' OR ''='"}).json()["error"] == "E_SKILL_001"
        [before] = cluster.children("pods", NAME)

        sql("ALTER USER reader PASSWORD 'second-secret'")
        assert cluster.call(NAME, {"customer": "c-1"}).status_code == 502
        rotate(cluster, "orders-reader", **login, password="second-secret")
        cluster.wait_output(NAME, {"customer": "c-1"}, despite=(502, "crashed"), timeout=120)

    [after] = cluster.children("pods", NAME)
    assert after["status"]["containerStatuses"] == before["status"]["containerStatuses"]


def test_no_secret_input_or_token_is_in_a_log_or_an_event(cluster):
    cluster.grant(secrets=["keys"])
    secrets = {"permissions": {"secrets": [{"name": "keys"}, {"name": "keys", "path": "/keys"}]}}
    cluster.put("probe", probe(**secrets))
    assert 'secret "keys" not found' in cluster.wait_stalled("probe", "PodsFailing")["message"]
    cluster.apply("v1", "Secret", "keys", stringData={"KEY": "s3cret-value"})
    cluster.wait_ready("probe")
    assert cluster.probe("os.environ['KEY'] + open('/keys/KEY').read()") == "s3cret-value" * 2

    leak = {"code": "sys.exit(open('/keys/KEY').read()[::-1])"}
    assert cluster.call("probe", leak).status_code == 422
    cluster.put("probe", probe(**secrets, smoke_test=True, examples=[leak]))
    cluster.wait_stalled("probe", "CheckFailed")

    operator = "-n", SYSTEM, "-l", "app.kubernetes.io/name=skill-operator"
    seen = kubectl("logs", *operator, "--tail=-1") + cluster.kubectl(
        "get", "events,pods", "-o", "yaml"
    )
    seen += cluster.kubectl("logs", "-l", "skill-operator.dev/skill", "--ignore-errors")
    assert cluster.namespace in seen
    token = cluster.headers["Authorization"][-40:]
    assert [text for text in ("s3cret", "terc3s", "/keys/KEY", token) if text in seen] == []


def test_a_secret_that_is_only_mounted_is_masked(cluster):
    cluster.grant(secrets=["keys"])
    cluster.apply("v1", "Secret", "keys", stringData={"login.ini": "password = s3cret-value\n"})
    cluster.deploy("probe", probe(permissions={"secrets": [{"name": "keys", "path": "/keys"}]}))

    leak = "sys.exit('refused ' + open('/keys/login.ini').read().split()[-1])"

    assert cluster.call("probe", {"code": leak}).json()["message"] == "refused ***"
