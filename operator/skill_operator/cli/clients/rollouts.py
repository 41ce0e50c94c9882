"""Reads rollouts and sends commands to them, on a cluster or under `serve`.

A cluster takes commands as annotations on the Skill, and `serve` takes them on its `/control`
routes. A login can only read, and sees what the gateway tells a caller. Nothing here changes
a spec.
"""

import contextlib
import getpass
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar
from urllib.parse import quote

from skill_operator.api import defaults, names
from skill_operator.api.provenance import Provenance
from skill_operator.api.skill import Condition, SkillStatus, Traffic
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli.clients.choice import WITHOUT_KUBECONFIG, GatewayChoice
from skill_operator.cli.clients.cluster import who_am_i, with_kube_client
from skill_operator.cli.clients.gateway import GatewayClient, patiently, skill_path
from skill_operator.cli.output import fail
from skill_operator.kube.cached.metadata import Metadata
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import RECORD, REVISION, SKILL, Object, key_of, version_of
from skill_operator.rollout.state import Command, State

T = TypeVar("T")


@dataclass(frozen=True)
class SkillSnapshot:
    """A skill's status at the moment when it was read."""

    key: ObjectKey
    status: SkillStatus

    @property
    def state(self) -> State:
        return State.load(self.status.rollout) or State()


@dataclass(frozen=True)
class HistoryEntry:
    name: str
    version: str | None
    created: str
    digest: str | None
    """That of its artifact, or else of its files and settings."""
    provenance: Provenance | None
    """It is None after a login, since a gateway does not tell it."""
    fate: str | None = None
    """What became of it, where the skill's snapshot does not say."""


class RolloutReader(Protocol):
    namespace: str
    """The namespace that the user chose. It is empty for all of them."""

    async def skills(self) -> list[SkillSnapshot]:
        """Lists the skills in `namespace`."""

    async def skill(self, key: ObjectKey) -> SkillSnapshot:
        """Reads one skill. The command ends with an error if there is none."""

    async def revisions(self, key: ObjectKey) -> list[HistoryEntry]:
        """Lists a skill's revisions, newest first."""


class RolloutClient(RolloutReader, Protocol):
    async def send(self, key: ObjectKey, command: Command) -> None:
        """Hands over a command, and does not wait for it to take effect."""

    async def set_disabled(self, key: ObjectKey, *, disabled: bool) -> None:
        """Disables or enables a skill, and does not wait for that to take effect."""

    async def forget(self, key: ObjectKey) -> None:
        """Erases what is kept of a skill, which must have been deleted."""


def _snapshot(key: ObjectKey, body: Object) -> SkillSnapshot:
    return SkillSnapshot(key, SkillStatus.model_validate(body.get("status", {}), extra="ignore"))


@dataclass
class _ClusterRollouts:
    client: KubeClient
    namespace: str

    async def skills(self) -> list[SkillSnapshot]:
        bodies = await self.client.items(SKILL, self.namespace)
        return [_snapshot(key_of(body), body) for body in bodies]

    async def skill(self, key: ObjectKey) -> SkillSnapshot:
        return _snapshot(key, await self.client.request("GET", SKILL.path(*key)))

    async def revisions(self, key: ObjectKey) -> list[HistoryEntry]:
        bodies = await self.client.items(REVISION, key.namespace, f"{names.SKILL_LABEL}={key.name}")
        bodies.sort(key=lambda body: (body["metadata"]["creationTimestamp"], version_of(body)))
        return [
            HistoryEntry(
                name=body["metadata"]["name"],
                version=body["spec"].get("version"),
                created=body["metadata"]["creationTimestamp"],
                digest=f"sha256:{body['spec']['digest']}",
                provenance=Provenance.load(
                    Metadata.parse(body).annotations.get(names.PROVENANCE_ANNOTATION)
                ),
            )
            for body in reversed(bodies)
        ]

    async def send(self, key: ObjectKey, command: Command) -> None:
        sender = await who_am_i(self.client)
        text = command.model_dump_json(exclude_none=True)
        await self._annotate(
            key, {names.COMMAND_ANNOTATION: text, names.COMMANDED_BY_ANNOTATION: sender}
        )

    async def set_disabled(self, key: ObjectKey, *, disabled: bool) -> None:
        await self._annotate(key, {names.DISABLED_ANNOTATION: "true" if disabled else "false"})

    async def forget(self, key: ObjectKey) -> None:
        if await self.client.get(SKILL, *key):
            fail(f"{key.name} still exists. Delete it first, with the ConfigMap that makes it")
        selector = f"{names.SKILL_LABEL}={key.name}"
        kept = [
            (kind, body)
            for kind in (REVISION, RECORD)
            for body in await self.client.items(kind, key.namespace, selector)
        ]
        if not kept:
            fail(f"nothing is kept of {key.name} in {key.namespace}")
        for kind, body in kept:
            await self.client.delete(kind, Metadata.parse(body))

    async def _annotate(self, key: ObjectKey, annotations: dict[str, str | None]) -> None:
        await self.client.patch(SKILL, *key, {"metadata": {"annotations": annotations}})


@dataclass
class _ServeRollouts:
    gateway: GatewayClient
    namespace: str = defaults.NAMESPACE

    async def skills(self) -> list[SkillSnapshot]:
        bodies = await self.gateway.request_json("GET", "/control")
        return [_snapshot(ObjectKey(self.namespace, body["name"]), body) for body in bodies]

    async def skill(self, key: ObjectKey) -> SkillSnapshot:
        return _snapshot(key, await self._read(key))

    async def revisions(self, key: ObjectKey) -> list[HistoryEntry]:
        entries = (await self._read(key))["revisions"]
        return [
            HistoryEntry(
                each["name"],
                each["version"],
                each["created"],
                each.get("digest"),
                Provenance.load(each.get("provenance")),
            )
            for each in entries
        ]

    async def send(self, key: ObjectKey, command: Command) -> None:
        with contextlib.suppress(KeyError, OSError):  # This user may have no name.
            command = command.model_copy(update={"by": getpass.getuser()})
        await self._post(key, {"command": command.to_json()})

    async def set_disabled(self, key: ObjectKey, *, disabled: bool) -> None:
        await self._post(key, {"disabled": disabled})

    async def forget(self, key: ObjectKey) -> None:
        await self.gateway.request_json("DELETE", f"/control/records/{quote(key.name, safe='')}")

    async def _read(self, key: ObjectKey) -> Object:
        bodies: list[Object] = await self.gateway.request_json("GET", "/control")
        by_name = {body["name"]: body for body in bodies}
        if key.name not in by_name:
            fail(f"the server has no skill {key.name}")
        return by_name[key.name]

    async def _post(self, key: ObjectKey, body: Object) -> None:
        await self.gateway.request_json("POST", f"/control/{quote(key.name, safe='')}", body)


@dataclass
class _GatewayRollouts:
    gateway: GatewayClient
    namespace: str

    async def skills(self) -> list[SkillSnapshot]:
        names = await patiently(partial(self.gateway.skill_names, self.namespace))
        return [await self.skill(ObjectKey(self.namespace, name)) for name in names]

    async def skill(self, key: ObjectKey) -> SkillSnapshot:
        health = await patiently(partial(self._health, key))
        conditions = [
            Condition(
                type=type,
                status="True" if health[type.lower()] else "False",
                reason=health["reason"],
                message=health["message"],
                last_transition_time="",
            )
            for type in ("Ready", "Serving")
        ]
        traffic = [
            Traffic.model_validate(each | {"uid": ""}, extra="ignore") for each in health["traffic"]
        ]
        status = {"conditions": conditions, "traffic": traffic, "analysis": health["analysis"]}
        return SkillSnapshot(key, SkillStatus.model_validate(status, extra="ignore", by_name=True))

    async def revisions(self, key: ObjectKey) -> list[HistoryEntry]:
        entries = []
        read = partial(self.gateway.request_json, "GET", f"{skill_path(key)}/revisions")
        for each in (await patiently(read))["revisions"]:
            fate = "once stable" if each["was_stable"] else "never stable"
            fate = each["hold"]["reason"] if each["hold"] else fate
            entries.append(HistoryEntry(each["revision"], each["version"], "-", None, None, fate))
        return entries

    async def _health(self, key: ObjectKey) -> Object:
        """Reads a skill's health, which comes with the status 503 if nothing serves."""
        async with self.gateway.request("GET", f"{skill_path(key)}/health") as response:
            with contextlib.suppress(ValueError):
                body = json.loads(await response.read())
                if isinstance(body, dict) and "traffic" in body:
                    return body
            raise await self.gateway.failure_in(response)


def with_rollout_reader(
    work: Callable[[RolloutReader], Awaitable[T]],
    *,
    server: str | None,
    context: str | None,
    namespace: str | None,
) -> T:
    """Runs `work` as `with_rollout_client` does, or else against the gateway of a login."""
    choice = GatewayChoice(server, namespace=namespace, context=context)
    if choice.login():
        return choice.run(lambda gateway, own: work(_GatewayRollouts(gateway, own)))
    return with_rollout_client(
        work, server=server, context=context, namespace=namespace, advice=WITHOUT_KUBECONFIG
    )


def with_rollout_client(
    work: Callable[[RolloutClient], Awaitable[T]],
    *,
    server: str | None,
    context: str | None,
    namespace: str | None,
    all_namespaces: bool = False,
    advice: str = "",
) -> T:
    """Runs `work` against the `serve` at `server` if one is given, and else against the cluster."""

    async def on_cluster(client: KubeClient) -> T:
        if all_namespaces:
            return await work(_ClusterRollouts(client, ""))
        return await work(_ClusterRollouts(client, namespace or client.namespace))

    choice = GatewayChoice(server, context=context)
    choice.refuse_login()
    if server:
        return choice.run(lambda gateway, _: work(_ServeRollouts(gateway)))
    return with_kube_client(on_cluster, context=context, advice=advice)
