"""`skillctl logs`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import note, say

if TYPE_CHECKING:
    from skill_operator.kube.client import KubeClient

_HIDDEN = ("time", "logger", "level", "skill")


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
    from skill_operator.kube.kinds import POD, SKILL, Object, key_of

    backlog: list[dict[str, Any]] = []

    def show(entry: dict[str, Any]) -> None:
        fields = (f"{k}={json.dumps(v)}" for k, v in entry.items() if k not in (*_HIDDEN, "pod"))
        say(json.dumps(entry) if as_json else f"{entry['time']} {entry['pod']} {' '.join(fields)}")

    async def read(client: "KubeClient", pod: Object, skill: str | None) -> None:
        """With `skill`, only the lines about it."""
        try:
            async for line in client.log(*key_of(pod), seconds=minutes * 60, follow=follow):
                time, _, text = line.partition(" ")
                entry = json.loads(text) if text.startswith('{"') else {"message": text}
                if skill in (None, entry.get("skill")):
                    entry |= {"time": time[:23] + "Z", "pod": key_of(pod).name}
                    show(entry) if follow else backlog.append(entry)
        except (ApiError, ValueError) as error:
            note(f"warning: {key_of(pod).name}: {error}")

    async def work(client: "KubeClient") -> None:
        where, seen = namespace or client.namespace, set()
        await client.request("GET", SKILL.path(where, name))
        places = [
            (where, f"{names.SKILL_LABEL}={name}", None),
            (operator_namespace, names.OPERATOR_SELECTOR, f"{where}/{name}"),
        ]
        async with asyncio.TaskGroup() as readers:
            while True:
                for place in list(places):
                    try:
                        pods = await client.items(POD, *place[:2])
                    except ApiError as error:
                        note(f"warning: some logs are left out: {error}")
                        places.remove(place)
                        continue
                    for pod in pods:
                        if pod["status"]["phase"] != "Pending" and key_of(pod) not in seen:
                            seen.add(key_of(pod))
                            readers.create_task(read(client, pod, place[2]))
                if not follow:
                    return
                await asyncio.sleep(1)

    with_kube_client(work, context=context)
    for entry in sorted(backlog, key=lambda entry: entry["time"]):
        show(entry)
