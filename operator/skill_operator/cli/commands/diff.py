"""`skillctl diff`."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.cli.options import Json
from skill_operator.cli.output import FAILED, MISUSED, fail, say, say_json

if TYPE_CHECKING:
    from skill_operator.contract.definition import Loaded


@dataclass
class Change:
    name: str
    status: str
    ok: bool = True
    old_version: str | None = None
    new_version: str | None = None
    breaking: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def diff(
    old: Annotated[Path, typer.Argument(exists=True, help="A skill, or a folder of them.")],
    new: Annotated[Path, typer.Argument(exists=True, help="The same, after the change.")],
    as_json: Json = False,
) -> None:
    """Show the contract changes that break callers. Exits 1 unless the major version rises."""
    before, after = _read(old, new), _read(new, new)
    if not before and not after:
        fail(f"there is no skill.md in or below {old} or {new}", MISUSED)
    homes = {loaded.name: path for path, loaded in after.items()}
    kept = {loaded.name for loaded in before.values()}
    changes, matched = [], set[Path | None]()
    for path, loaded in before.items():
        # A skill that was edited in place may have another name, if only through its title.
        edited = path in after and after[path].name
        in_place = edited and (
            edited == loaded.name or not (edited in kept or loaded.name in homes)
        )
        successor = path if in_place else homes.get(loaded.name)
        matched.add(successor)
        changes.append(_compare(loaded, after[successor] if successor else None))
    changes += [_compare(None, loaded) for path, loaded in after.items() if path not in matched]

    if as_json:
        say_json([asdict(change) for change in changes])
    else:
        for change in changes:
            say("\n  ".join([_headline(change), *change.breaking, *change.errors]))
    raise typer.Exit(0 if all(change.ok for change in changes) else FAILED)


def _read(root: Path, new: Path) -> "dict[Path, Loaded]":
    from skill_operator.loader.folder import discover

    found = {}
    for skill in discover(root):
        path = Path() if root.is_file() else skill.path.relative_to(root)
        # A skill with no name is called after its folder, and two copies of it must match.
        name = (
            (new.parent if new.is_file() else new).resolve().name if path == Path() else skill.name
        )
        found[path] = replace(skill, name=name).load()
    return found


def _compare(old: "Loaded | None", new: "Loaded | None") -> Change:
    from skill_operator.contract.compatibility import breaking_changes, major_version_rose

    was, now = (
        each.definition.contract if each and each.definition else None for each in (old, new)
    )
    name = next(each.name for each in (old, new) if each)
    change = Change(name, "compatible")
    change.old_version, change.new_version = (each.version if each else None for each in (was, now))
    if new and not now:
        change.status, change.ok, change.errors = "invalid", False, list(map(str, new.errors))
    elif not old:
        change.status = "added"
    elif not new:
        change.status, change.ok, change.breaking = "removed", False, ["the skill is gone"]
    elif was and now:
        renamed = was.name != now.name
        change.breaking = [f"the name changed to {now.name}"] * renamed + breaking_changes(was, now)
        if change.breaking:
            change.status, change.ok = "breaking", major_version_rose(was, now)
    else:
        change.status = "repaired"
    return change


def _headline(change: Change) -> str:
    versions = dict.fromkeys(filter(None, (change.old_version, change.new_version)))
    verdict = {
        "invalid": "the new files have errors",
        "repaired": "the old files have errors, so there is nothing to compare",
        "breaking": "breaking, which the new major version allows"
        if change.ok
        else "breaking. Raise the major version, or keep the contract compatible",
    }.get(change.status, change.status)
    return f"{change.name} {' -> '.join(versions)}".rstrip() + f": {verdict}"
