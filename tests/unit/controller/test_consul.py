"""The controller keeps a real Consul's catalog equal to the Skills in its cache."""

import asyncio
import re
from contextlib import aclosing, closing
from functools import partial

import pytest
from prometheus_client import REGISTRY

from skill_operator.api.platform import ConsulSettings
from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.consul.catalog import ConsulError, ConsulNode
from skill_operator.consul.entries import catalog_entry
from skill_operator.consul.registrar import Registrar
from skill_operator.controller import consul as controller
from skill_operator.kube.cached.metadata import Metadata
from skill_operator.kube.cached.skill import CachedSkill
from skill_operator.kube.kinds import SKILL
from skill_operator.kube.store import Store
from tests.harness.commands import ROOT, run
from tests.harness.consul import Consul

NODE = "skill-operator-uid-kube-system"
DOCS = (ROOT / "docs/platform/consul.md").read_text("utf-8")


@pytest.fixture
def consul(tmp_path):
    with closing(Consul(tmp_path)) as server:
        yield server


def settings(consul, **more):
    return ConsulSettings(url=consul.url, gateway_url="http://gateway.test:8080", **more)


class Installation:
    """A leader with its cache. A second one stands for a restart, or for another cluster."""

    def __init__(self, api, consul):
        self._api, self._consul, self.skills = api, consul, Store(SKILL, CachedSkill)

    def put(self, name, serving=True, **status):
        condition = {"type": "Serving", "status": str(serving), "reason": "Any", "message": ""}
        status["conditions"] = [condition | {"lastTransitionTime": ""}]
        body = self._api.put("skills", "team", name, spec={"source": {}}, status=status)
        self.skills.put(body)
        return Metadata.parse(body)

    async def lead(self, cluster="uid-kube-system"):
        api = self._api
        api.put("namespaces", None, "kube-system", {"uid": cluster})
        asked = len(api.requests)
        api.start(controller.register_in_consul(api.client, self.skills, settings(self._consul)))
        self._task = api.tasks[-1]
        await api.until(lambda: len(api.requests) > asked)

    async def die(self):
        self._api.tasks.remove(self._task)
        self._task.cancel()
        await asyncio.wait([self._task])


@pytest.fixture
def install(api, consul):
    return partial(Installation, api, consul)


async def test_changes_are_followed_and_the_last_skill_takes_the_node_along(api, consul, install):
    ours = install()
    first = ours.put("a", version="1.2.0", live={"tags": ["é" * 100] * 3})
    await ours.lead()
    await api.until(lambda: consul.health(NODE) == {"skill-team--a": "passing"})
    [found] = consul.get("health/service/skill-team--a?passing")
    assert (found["Service"]["Address"], found["Service"]["Port"]) == ("gateway.test", 8080)
    assert found["Service"]["Meta"]["version"] == "1.2.0"

    ours.put("a", serving=False)
    second = ours.put("b")
    expected = {"skill-team--a": "critical", "skill-team--b": "passing"}
    await api.until(lambda: consul.health(NODE) == expected)
    ours.skills.remove(first)
    await api.until(lambda: consul.health(NODE) == {"skill-team--b": "passing"})
    ours.skills.remove(second)
    await api.until(lambda: consul.get(f"catalog/node/{NODE}") is None)


async def test_a_new_leader_removes_only_what_its_installation_left(api, consul, install):
    theirs, before = install(), install()
    for installation, cluster in ((theirs, "other"), (before, "uid-kube-system")):
        installation.put("a")
        await installation.lead(cluster)
        await api.until(lambda cluster=cluster: consul.health(f"skill-operator-{cluster}"))
        await installation.die()
    foreign = {"Node": NODE, "SkipNodeUpdate": True, "Service": {"Service": "skill-team--b"}}
    consul.put("catalog/register", foreign)

    await install().lead()
    await api.until(lambda: not consul.health(NODE))
    async with aclosing(ConsulNode(settings(consul), NODE)) as node:
        await node.remove_if_empty()
    assert list(consul.get(f"catalog/node/{NODE}")["Services"]) == ["skill-team--b"]
    assert consul.health("skill-operator-other") == {"skill-team--a": "passing"}


async def test_what_consul_missed_or_lost_is_restored(api, consul, install, monkeypatch, caplog):
    monkeypatch.setattr(controller, "Registrar", partial(Registrar, resync_seconds=0.1))
    ours, both = install(), {"skill-team--a": "passing", "skill-team--b": "passing"}
    ours.put("a")
    await ours.lead()
    await api.until(lambda: consul.health(NODE))
    consul.stop()
    ours.put("b")
    await api.until(lambda: f"cannot reach {consul.url}" in caplog.text)
    assert REGISTRY.get_sample_value("skill_consul_failing") == 1
    consul.start()
    await api.until(lambda: consul.health(NODE) == both)

    consul.put("catalog/deregister", {"Node": NODE, "CheckID": "service:skill-team--a"})
    consul.put("catalog/deregister", {"Node": NODE, "ServiceID": "skill-team--b"})
    await api.until(lambda: consul.health(NODE) == both)


async def test_the_documented_removal_leaves_nothing(api, consul, install, tmp_path):
    ours = install()
    ours.put("a")
    await ours.lead()
    await api.until(lambda: consul.health(NODE))
    await ours.die()
    [script] = re.findall(r"(?s)```sh\n(node=.*?)```", DOCS)
    cluster = f"kubectl() {{ printf uid-kube-system; }}; CONSUL={consul.url}; export no_proxy='*'"
    run("bash", "-ec", f"{cluster}\n{script}")
    assert consul.get(f"catalog/node/{NODE}") is None
    assert list(consul.get("catalog/services")) == ["consul"]


def wanting(node, config, names):
    registrar = Registrar(node)
    status = SkillStatus()
    for name in names:
        registrar.want(name, catalog_entry(config, ObjectKey("a", name), status, disabled=False))
    return registrar


async def test_a_restart_with_many_skills_writes_nothing(consul):
    config, names = settings(consul), [f"skill-{number}" for number in range(300)]
    async with aclosing(ConsulNode(config, NODE)) as node:
        await wanting(node, config, names).write()
        assert len(consul.health(NODE)) == len(names)
        restarted = wanting(node, config, names)
        await restarted.compare()
        consul.stop()
        await restarted.write()


async def test_a_token_and_an_authority_are_read_anew_and_each_fault_is_named(tmp_path):
    mount = tmp_path / "mount"
    mount.mkdir()
    with closing(Consul(tmp_path, secure=True)) as consul:
        config = settings(consul, token_secret="acl", ca_config_map="ca")
        [rules] = re.findall(r"(?s)```hcl\n(.*?)```", DOCS)
        other_authority = type(consul.authority)().cert_pem.bytes().decode()
        async with aclosing(ConsulNode(config, NODE, mount)) as node:
            for cause, key, mended in (
                ("the Secret acl is missing", "token", "two\nwords"),
                ("is not one word", "token", consul.token("") + "\n"),
                ("the ConfigMap ca is missing", "ca.crt", "text"),
                ("is no certificate", "ca.crt", other_authority),
                ("certificate verify failed", "ca.crt", consul.authority.cert_pem.bytes().decode()),
                ("403.*Permission denied", "token", consul.token(rules)),
            ):
                with pytest.raises(ConsulError, match=cause):
                    await wanting(node, config, ["skill-a"]).write()
                (mount / key).write_text(mended)

            with pytest.raises(ConsulError, match="Permission denied"):
                await wanting(node, config, ["refused", "skill-a", "skill-b"]).write()
            assert consul.health(NODE).keys() == {"skill-a", "skill-b"}
            emptied = wanting(node, config, [])
            await emptied.compare()
            await emptied.write()
            assert consul.get(f"catalog/node/{NODE}") is None
