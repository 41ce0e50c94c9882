"""`skillctl graph` shows which skills use which, as a tree or as a Mermaid diagram."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from skill_operator.cli import options
from skill_operator.cli.output import USAGE_ERROR, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient


class GraphFormat(StrEnum):
    TEXT = "text"
    MERMAID = "mermaid"


class _Use(NamedTuple):
    skill: str
    versions: str


class _Entry(NamedTuple):
    version: str | None
    uses: list[_Use]


_Graph = dict[str, _Entry]


def graph(
    folder: Annotated[
        Path | None,
        typer.Argument(exists=True, help="A folder of skills. Default: the cluster, or --server."),
    ] = None,
    skill: Annotated[
        str | None, typer.Option(help="Show only what uses this skill, and what it uses.")
    ] = None,
    style: Annotated[GraphFormat, typer.Option("--format")] = GraphFormat.TEXT,
    values: options.Values = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Show who uses what: dependencies, steps and fallbacks."""
    if folder:
        skills = _read_folder(folder, values)
    else:
        from skill_operator.cli.clients.rollouts import with_rollout_client

        skills = with_rollout_client(
            lambda client: _read_statuses(client, is_local=bool(server)),
            server=server,
            context=context,
            namespace=namespace,
            all_namespaces=all_namespaces,
        )
    if skill and skill not in skills:
        fail(f"there is no skill {skill}", USAGE_ERROR)
    shown = _around(skill, skills) if skill else _connected(skills)
    if as_json:
        say_json(
            [
                {"name": name, "version": each.version, "uses": [u._asdict() for u in each.uses]}
                for name, each in shown.items()
            ]
        )
    elif style == GraphFormat.MERMAID:
        say("\n".join(_mermaid(shown)))
    elif shown:
        say("\n".join(_trees(shown)))
    else:
        note(f"None of the {len(skills)} skills uses another.")


def _read_folder(folder: Path, values: list[Path] | None) -> _Graph:
    from skill_operator.loader.folder import discover
    from skill_operator.local.neighbours import FolderGraph, folders_beside, revision_of

    folders = discover(folder)
    if not folders:
        fail(f"there is no skill.md in or below {folder}", USAGE_ERROR)
    files = options.read_values(values, folders)
    beside = folders_beside(folders[0]) if len(folders) == 1 else []
    on_disk = FolderGraph([*beside, *folders], lambda each: files.overrides(each).load(each))
    revisions = {}
    for each in folders:
        loaded = files.overrides(each).load(each)
        if not loaded.definition:
            note(f"warning: {each.path} is left out, since it does not load")
            continue
        for found in on_disk.with_all_below(revision_of(each, loaded.definition)):
            revisions[found.namespace, found.skill] = found
    has_teams = len({namespace for namespace, _ in revisions}) > 1
    skills = {}
    for key, revision in revisions.items():
        uses = []
        for used in sorted(revision.settings.uses, key=str):
            node = on_disk.find(revision.namespace, used)
            name = (str(node.key) if has_teams else node.key.name) if node else used.path
            uses.append(_Use(name, used.versions))
        skills["/".join(key) if has_teams else key[1]] = _Entry(revision.contract.version, uses)
    return skills


async def _read_statuses(client: "RolloutClient", *, is_local: bool) -> _Graph:
    from skill_operator.base.object_key import ObjectKey
    from skill_operator.contract.composition.settings import reference
    from skill_operator.graph.graph import key_of_reference

    def name_of(key: ObjectKey) -> str:
        return key.name if is_local or key.namespace == client.namespace else str(key)

    return {
        name_of(each.key): _Entry(
            each.status.version,
            [
                _Use(name_of(key_of_reference(each.key.namespace, used)), used.versions)
                for used in map(reference, each.status.dependencies)
            ],
        )
        for each in await client.skills()
    }


def _connected(skills: _Graph) -> _Graph:
    used = {use.skill for entry in skills.values() for use in entry.uses}
    return {name: skills[name] for name in sorted(skills) if skills[name].uses or name in used}


def _around(name: str, skills: _Graph) -> _Graph:
    """Keeps the chains that pass through one skill."""
    above, below = {name}, {name}
    while new := {n for n, e in skills.items() if any(u.skill in above for u in e.uses)} - above:
        above |= new
    while new := {use.skill for n in below & skills.keys() for use in skills[n].uses} - below:
        below |= new
    kept = {n: skills[n] for n in sorted((above | below) & skills.keys())}
    for user in above - below:
        kept[user] = kept[user]._replace(uses=[u for u in kept[user].uses if u.skill in above])
    return kept


def _label(name: str, skills: _Graph) -> str:
    if name not in skills:
        return f"{name} (not found)"
    return f"{name} {skills[name].version or ''}".strip()


def _trees(skills: _Graph) -> Iterator[str]:
    """Yields a tree for each skill that no other uses. What a skill uses is shown only once."""
    shown: set[str] = set()

    def branches(name: str, indent: str) -> Iterator[str]:
        shown.add(name)
        uses = skills[name].uses if name in skills else []
        for number, use in enumerate(uses, 1):
            is_last, is_shown = number == len(uses), use.skill in shown
            line = f"{indent}{'└──' if is_last else '├──'} {_label(use.skill, skills)}"
            line += f" (needs {use.versions})" if use.versions else ""
            has_more = use.skill in skills and skills[use.skill].uses
            yield line + (" (see above)" if is_shown and has_more else "")
            if not is_shown:
                yield from branches(use.skill, indent + ("    " if is_last else "│   "))

    used = {use.skill for entry in skills.values() for use in entry.uses}
    for name in sorted(skills, key=lambda name: name in used):  # The rest are in cycles.
        if name not in shown:
            yield _label(name, skills)
            yield from branches(name, "")


def _mermaid(skills: _Graph) -> Iterator[str]:
    used = (use.skill for entry in skills.values() for use in entry.uses)
    ids = {name: f"s{number}" for number, name in enumerate(dict.fromkeys([*skills, *used]))}

    def quoted(text: str) -> str:
        return '"' + "".join(f"#{ord(c)};" if c in '"<>&#`' else c for c in text) + '"'

    yield "flowchart LR"
    for name, id in ids.items():
        yield f"  {id}[{quoted(_label(name, skills))}]"
    for name, entry in skills.items():
        for use in entry.uses:
            label = f"|{quoted(use.versions)}|" if use.versions else ""
            yield f"  {ids[name]} -->{label} {ids[use.skill]}"
