"""`skillctl logs` merges the logs of a skill's pods with the operator's lines about the skill."""

import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from skill_operator.api import defaults
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import USAGE_ERROR, fail, note, say, say_json, table

if TYPE_CHECKING:
    from skill_operator.kube.client import KubeClient

_Entry = dict[str, Any]

_NOT_LISTED = ("time", "pod", "logger", "level", "skill")
"""The fields that a line of text leaves out, or shows at its start."""
_CONNECTION = ("revision", "request_id", "host", "port", "address", "outcome", "reason")


class _PodGroup(NamedTuple):
    namespace: str
    selector: str
    only_about: str | None
    """The skill whose lines are wanted, for pods that log about many skills."""


def logs(
    name: options.SkillName,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing.")] = False,
    minutes: Annotated[int, typer.Option(min=1, help="How far back to go.")] = 60,
    hosts: Annotated[
        bool, typer.Option("--hosts", help="Sum up by host where the calls connected.")
    ] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
    as_json: options.Json = False,
) -> None:
    """Show a skill's calls, connections and rollouts, and its runners' logs, in one stream."""
    if hosts and follow:
        fail("--hosts sums up the past, so it cannot --follow", USAGE_ERROR)
    import asyncio

    from skill_operator.api import names
    from skill_operator.cli.clients.cluster import with_kube_client
    from skill_operator.kube.client import ApiError
    from skill_operator.kube.kinds import SKILL

    collected: list[_Entry] = []
    is_new = _first_sight()

    async def read(client: "KubeClient", pod: ObjectKey, only_about: str | None) -> None:
        try:
            async for line in client.log(*pod, seconds=minutes * 60, follow=follow):
                entry = _parse(line, pod)
                if only_about and entry.get("skill") != only_about:
                    continue
                if not is_new(entry):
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
    if hosts:
        _show_hosts(collected, as_json)
        return
    for entry in sorted(collected, key=lambda entry: entry["time"]):
        _show(entry, as_json)


def _is_connection(entry: _Entry) -> bool:
    return "connect" in (entry.get("event"), entry.get("action"))


def _first_sight() -> Callable[[_Entry], bool]:
    """Returns a test that passes a call's destination once. Its runner and its gateway log it."""
    unpaired: Counter[tuple[object, ...]] = Counter()

    def is_new(entry: _Entry) -> bool:
        if not _is_connection(entry):
            return True
        identity = tuple(map(entry.get, _CONNECTION))
        side = 1 if "event" in entry else -1
        unpaired[identity] += side
        balance = unpaired[identity] or unpaired.pop(identity)
        return balance * side > 0

    return is_new


def _show_hosts(entries: list[_Entry], as_json: bool) -> None:
    """Shows for each host and port how many calls had each outcome there."""
    from skill_operator.runner.network.traffic import AttemptOutcome

    counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for entry in filter(_is_connection, entries):
        counts[entry.get("host", "-"), entry.get("port", 0)][entry["outcome"]] += 1
    rows = [
        {"host": host, "port": port, **{each.value: count[each] for each in AttemptOutcome}}
        for (host, port), count in sorted(counts.items())
    ]
    if as_json:
        say_json(rows)
    elif rows:
        cells = [list(map(str, row.values())) for row in rows]
        say(table([[name.upper() for name in rows[0]], *cells]))
    else:
        note("The logs hold no connection. --minutes looks further back.")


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
