"""An uninstall takes skills' rights away, and the documented removal leaves nothing."""

import json
import re

import pytest

from tests.harness import platform
from tests.harness.cluster import SYSTEM
from tests.harness.commands import ROOT, helm, kubectl, run
from tests.harness.skills import echo
from tests.harness.waiting import wait_for

RULES = [{"resources": ["pods"], "verbs": ["list"]}]
# Events expire, and the testbed owns the volume. Argo CD's objects only mention the chart.
NOT_OURS = ("events", "persistentvolumes", "argoproj.io", "nodes", "componentstatuses")


def leftovers():
    """Names every object in the cluster that bears the operator's name or one of its labels."""
    kinds = kubectl("api-resources", "--verbs=list", "-o", "name").split()
    kinds = [kind for kind in kinds if not any(word in kind for word in NOT_OURS)]
    items = json.loads(kubectl("get", ",".join(kinds), "-A", "-o", "json"))["items"]
    marks = {
        f"{item['kind']} {metadata.get('namespace')}/{metadata['name']}": metadata.get("labels")
        for item in items
        for metadata in [item["metadata"]]
    }
    return [name for name in marks if re.search(r"skill-(?!testbed)", f"{name} {marks[name]}")]


@pytest.mark.disruptive
@pytest.mark.last(3)
@pytest.mark.timeout(600)
def test_uninstall_and_full_removal(cluster):
    cluster.grant(kubernetes=RULES)
    cluster.put("job", echo(mode="job"))
    [share] = cluster.deploy("lister", echo(permissions={"kubernetes": RULES}))["traffic"]
    cluster.wait_ready("job")
    cluster.output("job", {"id": "a"})
    account = f"--as=system:serviceaccount:{cluster.namespace}:{share['revision']}"
    cluster.kubectl("get", "pods", account)
    values = platform.values()

    try:
        helm("uninstall", "skill-operator", "-n", SYSTEM, "--wait")
        wait_for(lambda: not cluster.get("roles")["items"])
        with pytest.raises(AssertionError, match="forbidden"):
            cluster.kubectl("get", "pods", account)
        assert cluster.children("pods", "lister")

        section = (ROOT / "docs/platform/install.md").read_text("utf-8").partition("## Remove")[2]
        run("bash", "-ec", re.search(r"(?s)```sh\n(.*?)```", section)[1])

        def nothing_is_left():
            assert leftovers() == []
            return True

        wait_for(nothing_is_left)
    finally:
        run("tests/cluster/storage.sh", cwd=ROOT)
        platform.upgrade(json.dumps(values))
        cluster.reconnect()
