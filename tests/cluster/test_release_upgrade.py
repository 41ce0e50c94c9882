"""What a release serves goes on as it was through an upgrade to this checkout."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.harness import index, platform
from tests.harness.cluster import SKILL_LABEL, SYSTEM, ClusterSite
from tests.harness.commands import ROOT, helm, kubectl, run
from tests.harness.load import load, trickles
from tests.harness.release import COMMITS, REPOSITORY, Release
from tests.harness.servers import orders_database, postgresql, serving
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

CALLS = {
    "checksum-v1": {"base64": "aGVsbG8="},
    "csv-toolkit": {"script": "scripts/to_json.py", "args": ["a"], "files": {"a": "n\n007\n"}},
    "find-primes-v1": {"end": 30},
    "loan-payment-v1": {"principal": 6000, "annual_rate": 0, "months": 12},
    "meeting-slots": {"organizer": "a@example.com", "after": "2027-01-04T09:00:00Z"},
    "order-totals-v1": {"customer": "c-1"},
    "prune-old-exports": {"directory": "."},
    "shipping-quote-v2": {"user_id": "u1", "grams": 1500},
    "text-stats-v1": {"text": "Push the file."},
    "unit-table": {"script": "scripts/convert.py", "args": ["3", "--unit", "ft"]},
    "word-count-v1": {"text": "tea or more tea"},
}
"""An input for each skill that a release ships and that can be called."""
HELD = {"rolled-back": "RolledBack", "aborted": "Aborted"}
CANARY = {"enabled": True, "traffic_percent": 30, "hash_field": "id"}
ONE_POD = {"scaling": {"max": 1}}
LONG_TTL = "--set=runs.ttlSeconds=1800"


@pytest.fixture(params=COMMITS, ids=lambda commit: commit[:7])
def release(request, tmp_path):
    """The release, as the first installation of an emptied cluster."""
    release = Release(request.param, tmp_path)
    platform.remove()
    # Only a cluster without the CRDs shows whether today's chart can be the first.
    first = "skill-operator", platform.CHART, "-n", SYSTEM, f"--set=image.repository={REPOSITORY}"
    helm("install", *first, "--dry-run=server")

    kubectl("create", "namespace", SYSTEM)
    login = f"--from-literal=username={index.USER}", f"--from-literal=password={index.PASSWORD}"
    kubectl("create", "secret", "generic", "release-index", "-n", SYSTEM, *login)
    wheels = index.installed("pg8000", "scramp", "asn1crypto", "python-dateutil", "tzdata")
    # It has the address in today's values too, so that the upgrade changes no index.
    with serving(index.index(wheels), index.PORT) as url:
        release.install(
            f"--values={release.folder}/tests/cluster/values.yaml",
            f"--set=packageIndex.url={url}/simple,packageIndex.credentialsSecret=release-index",
            "--set=idleSeconds=300",
            LONG_TTL,
        )
        yield release


@pytest.fixture
def team(release, adopt, tmp_path_factory):
    """A namespace with the grant, the Secret and the database that the examples need."""
    site = adopt(ClusterSite())
    policy = yaml.safe_load((release.folder / "examples/order-totals-policy.yaml").read_text())
    site.grant(**policy["spec"] | {"namespaces": [site.namespace]})
    with postgresql(tmp_path_factory.mktemp("pg")) as (port, sql):
        sql("CREATE TABLE orders AS SELECT 'c-1' customer, 1.5 amount")
        sql("CREATE USER reader PASSWORD 'a-secret'; GRANT SELECT ON orders TO reader")
        login = {"user": "reader", "password": "a-secret", "database": "postgres"}
        address = orders_database(adopt(ClusterSite(namespace="databases")), port)
        site.apply("v1", "Secret", "orders-reader", stringData=login | address)
        yield site


def put_shipped_skills(release, site):
    # This sample allows itself 2 s, which a new pod on a busy machine can miss.
    sample = release.folder / "tests/inputs/contract-zh/skill.md"
    text = sample.read_text("utf-8").replace("timeout_seconds: 2\n", "timeout_seconds: 20\n")
    sample.write_text(text, "utf-8")
    names = set()
    for folder in ("skills", "examples", "tests/inputs"):
        rendered = release.skillctl("render", release.folder / folder, "-n", site.namespace)
        site.kubectl("apply", "--server-side", "-f", "-", stdin=rendered)
        names |= {body["metadata"]["labels"][SKILL_LABEL] for body in yaml.safe_load_all(rendered)}
    return names


def start_rollouts(release, site):
    """Leaves a canary under way, a rollback, an abort and a disabled skill."""

    def start(name, second, command):
        site.deploy(name, echo(1, **ONE_POD))
        if second is not None:
            site.deploy(name, echo(2, **ONE_POD, **second))
        if command:
            release.skillctl(command, name, "-n", site.namespace)

    with ThreadPoolExecutor() as pool:
        for started in [
            # The first release only warned of a misspelt guard, so that revision must stay.
            pool.submit(start, "canary", {"canary": CANARY, "confrim": True}, None),
            pool.submit(start, "rolled-back", {}, "rollback"),
            pool.submit(start, "aborted", {"canary": CANARY}, "abort"),
            pool.submit(start, "disabled", None, "disable"),
        ]:
            started.result()
    for name, reason in HELD.items():
        site.wait_stalled(name, reason)
    wait_for(lambda: not site.health("disabled")["serving"])


def snapshot(site, names):
    """All that an upgrade must leave as it is."""
    fields = "ready", "serving", "reason", "traffic"
    return {
        "health": {name: [site.health(name)[field] for field in fields] for name in names},
        "revisions": {found["metadata"]["uid"] for found in site.get("skillrevisions")["items"]},
        "split": [site.output("canary", {"id": str(key)})["edition"] for key in range(30)],
    }


def wait_rolled(site, old_image):
    """Returns the most Deployments that were seen rolling at once."""
    counts = []

    def rolled():
        deployments = site.get("deployments")["items"]
        new = [found for found in deployments if old_image not in json.dumps(found["spec"])]
        rolling = [
            found
            for found in new
            if (wanted := found["spec"]["replicas"])
            if {found["status"].get(count) for count in ("replicas", "updatedReplicas")} != {wanted}
        ]
        counts.append(len(rolling))
        return len(new) == len(deployments) and not rolling

    wait_for(rolled, timeout=400)
    return max(counts)


def upgrade():
    run(ROOT / "tests/cluster/storage.sh")
    helm(
        *("upgrade", "skill-operator", platform.CHART, "-n", SYSTEM, "--reset-then-reuse-values"),
        *("--set=image.tag=test", f"--values={ROOT}/tests/cluster/values.yaml", LONG_TTL, "--wait"),
    )
    platform.wait_replaced()


@pytest.mark.release
@pytest.mark.timeout(900)
def test_an_upgrade_under_load_changes_nothing(release, team):
    shipped = put_shipped_skills(release, team)
    start_rollouts(release, team)
    for name in shipped:
        team.wait_ready(name)
    instructions = {name for name in shipped if team.catalog()[name]["shape"] == "instructions"}
    inputs = {name: CALLS[name] for name in shipped - instructions}
    inputs |= {name: {"id": "a"} for name in (*HELD, "disabled")}
    team.deploy("job", echo(timeout_seconds=300))
    finished = team.run(team.submit("job", {"id": "before"}))
    assert finished["output"] == {"id": "before", "edition": 1}
    names = {*shipped, *inputs, "canary", "job"}
    before = snapshot(team, names)
    assert set(before["split"]) == {1, 2}

    running = team.submit("job", {"id": "during", "seconds": 30})
    team.run(running, "Running")

    with (
        trickles(team, inputs) as calls,
        load(team, "canary", connections=8, rate=16) as split,
        ThreadPoolExecutor() as pool,
    ):
        upgrading = pool.submit(upgrade)
        at_once = wait_rolled(team, release.image)
        upgrading.result()

    assert {call.status for call in calls.pop("disabled")} == {403}
    assert [call for each in (split, *calls.values()) for call in each.failures] == []
    for name in HELD:
        assert {json.loads(call.text)["edition"] for call in calls[name]} == {1}
    for name, each in calls.items():
        assert json.loads(each[0].text).items() <= json.loads(each[-1].text).items(), name
    assert snapshot(team, names) == before
    assert 1 <= at_once <= 3
    assert finished.items() <= team.run(finished["id"]).items()
    assert team.run(running)["output"] == {"id": "during", "edition": 1}
    assert kubectl("diff", "--server-side", "--force-conflicts", "-f", ROOT / "crds") == ""

    team.skillctl("retry", "rolled-back")
    wait_for(lambda: team.output("rolled-back", {"id": "a"})["edition"] == 2)
