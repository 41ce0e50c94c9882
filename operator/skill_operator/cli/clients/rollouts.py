"""Reads and steers rollouts, on a cluster or under `serve`. Nothing here touches a spec."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

import aiohttp

from skill_operator.api import defaults, names
from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli.clients.cluster import on_cluster
from skill_operator.cli.output import fail
from skill_operator.kube.client import KubeClient
from skill_operator.kube.kinds import RECORD, REVISION, SKILL, Object, key_of, version_of
from skill_operator.rollout.model import Command, State

T = TypeVar("T")


@dataclass(frozen=True)
class SkillSnapshot:
    key: ObjectKey
    status: SkillStatus

    @property
    def state(self) -> State:
        return State.load(self.status.rollout) or State()


class RolloutClient(Protocol):
    async def views(self, name: str | None = None) -> list[SkillSnapshot]:
        """One skill, which must exist, or all of them."""

    async def view(self, key: ObjectKey) -> SkillSnapshot: ...

    async def revisions(self, key: ObjectKey) -> list[dict[str, Any]]:
        """The name, version and creation time of each, newest first."""

    async def send(self, key: ObjectKey, command: Command) -> None: ...

    async def switch(self, key: ObjectKey, *, disabled: bool) -> None: ...

    async def forget(self, name: str) -> None:
        """Erases what is kept of a skill, which must be gone."""


def _status(body: Object) -> SkillStatus:
    return SkillStatus.model_validate(body.get("status", {}), extra="ignore")


@dataclass
class _ClusterRollouts:
    client: KubeClient
    namespace: str

    async def views(self, name: str | None = None) -> list[SkillSnapshot]:
        if name:
            return [await self.view(ObjectKey(self.namespace, name))]
        bodies = await self.client.items(SKILL, self.namespace)
        return [SkillSnapshot(key_of(body), _status(body)) for body in bodies]

    async def view(self, key: ObjectKey) -> SkillSnapshot:
        return SkillSnapshot(key, _status(await self.client.request("GET", SKILL.path(*key))))

    async def revisions(self, key: ObjectKey) -> list[dict[str, Any]]:
        bodies = await self.client.items(REVISION, key.namespace, f"{names.SKILL_LABEL}={key.name}")
        bodies.sort(key=lambda body: (body["metadata"]["creationTimestamp"], version_of(body)))
        return [
            {
                "name": body["metadata"]["name"],
                "version": body["spec"].get("version"),
                "created": body["metadata"]["creationTimestamp"],
            }
            for body in reversed(bodies)
        ]

    async def send(self, key: ObjectKey, command: Command) -> None:
        await self._annotate(key, names.COMMAND_ANNOTATION, command.model_dump_json())

    async def switch(self, key: ObjectKey, *, disabled: bool) -> None:
        await self._annotate(key, names.DISABLED_ANNOTATION, "true" if disabled else "false")

    async def forget(self, name: str) -> None:
        if await self.client.get(SKILL, self.namespace, name):
            fail(f"{name} still exists. Delete it first, with the ConfigMap that makes it")
        kept = [
            (kind, body)
            for kind in (REVISION, RECORD)
            for body in await self.client.items(kind, self.namespace, f"{names.SKILL_LABEL}={name}")
        ]
        for kind, body in kept or fail(f"nothing is kept of {name} in {self.namespace}"):
            await self.client.delete(kind, body)

    async def _annotate(self, key: ObjectKey, name: str, value: str | None) -> None:
        await self.client.patch(SKILL, *key, {"metadata": {"annotations": {name: value}}})


@dataclass
class _ServeRollouts:
    session: aiohttp.ClientSession

    async def _read(self, name: str | None) -> list[Object]:
        async with self.session.get("/control") as response:
            found = [skill for skill in await response.json() if name in (None, skill["name"])]
        return found if found or not name else fail(f"the server has no skill {name}")

    async def views(self, name: str | None = None) -> list[SkillSnapshot]:
        return [
            SkillSnapshot(ObjectKey(defaults.NAMESPACE, body["name"]), _status(body))
            for body in await self._read(name)
        ]

    async def view(self, key: ObjectKey) -> SkillSnapshot:
        return (await self.views(key.name))[0]

    async def forget(self, name: str) -> None:
        path = f"/control/records/{quote(name, safe='')}"
        async with self.session.delete(path, raise_for_status=False) as response:
            if not response.ok:
                fail("{message}. {hint}".format(**await response.json()))

    async def revisions(self, key: ObjectKey) -> list[dict[str, Any]]:
        return list((await self._read(key.name))[0]["revisions"])

    async def send(self, key: ObjectKey, command: Command) -> None:
        await self._post(key, {"command": command.to_json()})

    async def switch(self, key: ObjectKey, *, disabled: bool) -> None:
        await self._post(key, {"disabled": disabled})

    async def _post(self, key: ObjectKey, order: Object) -> None:
        async with self.session.post(f"/control/{quote(key.name, safe='')}", json=order):
            pass


def with_rollout_client(
    work: Callable[[RolloutClient], Awaitable[T]],
    *,
    server: str | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool = False,
) -> T:
    if not server:
        return on_cluster(
            context,
            lambda client: work(
                _ClusterRollouts(client, "" if everywhere else namespace or client.namespace)
            ),
        )

    async def main() -> T:
        token = os.environ.get("SKILLCTL_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = server if "://" in server else f"http://{server}"
        async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as session:
            return await work(_ServeRollouts(session))

    try:
        return asyncio.run(main())
    except (aiohttp.ClientError, ValueError) as error:
        fail(f"cannot use the server at {server}: {error}")
