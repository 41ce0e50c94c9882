"""`skillctl logs` merges the logs of a skill's pods with the operator's lines about the skill."""

import json
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from skill_operator.api import defaults
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import note, say

if TYPE_CHECKING:
    from skill_operator.kube.client import KubeClient

_Entry = dict[str, Any]

_NOT_LISTED = ("time", "pod", "logger", "level", "skill")
"""The fields that a line of text leaves out, or shows at its start."""


class _PodGroup(NamedTuple):
    namespace: str
    selector: str
    only_about: str | None
    """The skill whose lines are wanted, for pods that log about many skills."""


def logs(
    name: options.SkillName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    minutes: Annotated[int, typer.Option(min=1, help="How far back to go.")] = 60,
    namespace: options.Namespace = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
    as_json: options.Json = False,
) -> None:
    """Show a skill's calls, its rollouts and its runners' logs, in one stream."""
    import asyncio

    from skill_operator.api import names
    from skill_operator.cli.clients.cluster import with_kube_client
    from skill_operator.kube.client import ApiError
    from skill_operator.kube.kinds import SKILL

    collected: list[_Entry] = []

    async def read(client: "KubeClient", pod: ObjectKey, only_about: str | None) -> None:
        try:
            async for line in client.log(*pod, seconds=minutes * 60, follow=follow):
                entry = _parse(line, pod)
                if only_about and entry.get("skill") != only_about:
                    continue
                if follow:
                    _show(entry, as_json)
                else:
                    collected.append(entry)
        except (ApiError, ValueError) as error:
            note(f"warning: {pod.name}: {error}")

    async def work(client: "KubeClient") -> None:
        skill = ObjectKey(namespace or client.namespace, name)
        await client.request("GET", SKILL.path(*skill))  # This fails if there is no such skill.
        groups = [
            _PodGroup(skill.namespace, f"{names.SKILL_LABEL}={name}", only_about=None),
            _PodGroup(operator_namespace, names.OPERATOR_SELECTOR, only_about="/".join(skill)),
        ]
        async with asyncio.TaskGroup() as readers:
            async for pod, group in _started_pods(client, groups, follow):
                readers.create_task(read(client, pod, group.only_about))

    with_kube_client(work, context=context)
    for entry in sorted(collected, key=lambda entry: entry["time"]):
        _show(entry, as_json)


async def _started_pods(
    client: "KubeClient", groups: list[_PodGroup], follow: bool
) -> AsyncIterator[tuple[ObjectKey, _PodGroup]]:
    """Yields each pod that has started, once. With `follow`, it goes on looking for new ones."""
    import asyncio

    from skill_operator.kube.client import ApiError
    from skill_operator.kube.kinds import POD, key_of

    seen = set()
    while True:
        for group in groups:
            try:
                pods = await client.items(POD, group.namespace, group.selector)
            except ApiError as error:
                note(f"warning: some logs are left out: {error}")
                groups = [other for other in groups if other != group]
                continue
            for pod in pods:
                if pod["status"]["phase"] != "Pending" and key_of(pod) not in seen:
                    seen.add(key_of(pod))
                    yield key_of(pod), group
        if not follow:
            return
        await asyncio.sleep(1)


def _parse(line: str, pod: ObjectKey) -> _Entry:
    timestamp, _, text = line.partition(" ")
    entry: _Entry = json.loads(text) if text.startswith('{"') else {"message": text}
    to_milliseconds = timestamp[: len("2000-01-01T00:00:00.000")]
    return entry | {"time": f"{to_milliseconds}Z", "pod": pod.name}


def _show(entry: _Entry, as_json: bool) -> None:
    if as_json:
        say(json.dumps(entry))
        return
    fields = [
        f"{name}={json.dumps(value)}" for name, value in entry.items() if name not in _NOT_LISTED
    ]
    say(f"{entry['time']} {entry['pod']} {' '.join(fields)}")
