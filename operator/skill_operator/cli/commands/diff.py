"""`skillctl diff` compares the contracts of two versions of a folder."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.cli.options import Json
from skill_operator.cli.output import FAILED, USAGE_ERROR, fail, say, say_json

if TYPE_CHECKING:
    from skill_operator.contract.definition import Loaded


@dataclass
class SkillChange:
    """What became of one skill. With --json, these fields are printed."""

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
        fail(f"there is no skill.md in or below {old} or {new}", USAGE_ERROR)
    changes = [_compare(was, now) for was, now in _pairs(before, after)]

    if as_json:
        say_json([asdict(change) for change in changes])
    else:
        for change in changes:
            say("\n  ".join([_headline(change), *change.breaking, *change.errors]))
    raise typer.Exit(0 if all(change.ok for change in changes) else FAILED)


def _read(root: Path, new: Path) -> "dict[Path, Loaded]":
    """Loads the skills at or below `root`, by their paths relative to it."""
    from skill_operator.loader.folder import discover

    # A skill that gives no name is called after its folder. If it is the root, both versions take
    # the new folder's name, so that they match.
    new_folder = new.parent if new.is_file() else new
    found = {}
    for skill in discover(root):
        if root.is_file() or skill.path == root:
            found[Path()] = replace(skill, name=new_folder.resolve().name).load()
        else:
            found[skill.path.relative_to(root)] = skill.load()
    return found


def _pairs(
    before: "dict[Path, Loaded]", after: "dict[Path, Loaded]"
) -> "list[tuple[Loaded | None, Loaded | None]]":
    """Pairs each old skill with its new version. A removed or added skill is paired with None."""
    old_names = {loaded.name for loaded in before.values()}
    new_paths = {loaded.name: path for path, loaded in after.items()}

    def new_path_of(path: Path, name: str) -> Path | None:
        if path in after:
            # A skill that was edited in place may have another name, if only through its title.
            name_now = after[path].name
            renamed = name_now not in old_names and name not in new_paths
            if name_now == name or renamed:
                return path
        return new_paths.get(name)

    pairs: list[tuple[Loaded | None, Loaded | None]] = []
    matched = set()
    for path, loaded in before.items():
        new_path = new_path_of(path, loaded.name)
        matched.add(new_path)
        pairs.append((loaded, after[new_path] if new_path else None))
    return pairs + [(None, loaded) for path, loaded in after.items() if path not in matched]


def _compare(old: "Loaded | None", new: "Loaded | None") -> SkillChange:
    from skill_operator.contract.compatibility import breaking_changes, major_version_rose

    either = old or new
    assert either
    was = old.definition.contract if old and old.definition else None
    now = new.definition.contract if new and new.definition else None
    change = SkillChange(
        either.name,
        "compatible",
        old_version=was.version if was else None,
        new_version=now.version if now else None,
    )
    if new and not now:
        return replace(change, status="invalid", ok=False, errors=list(map(str, new.errors)))
    if not old:
        return replace(change, status="added")
    if not now:
        return replace(change, status="removed", ok=False, breaking=["the skill is gone"])
    if not was:
        return replace(change, status="repaired")
    breaking = breaking_changes(was, now)
    if was.name != now.name:
        breaking = [f"the name changed to {now.name}", *breaking]
    if breaking:
        return replace(
            change, status="breaking", ok=major_version_rose(was, now), breaking=breaking
        )
    return change


def _headline(change: SkillChange) -> str:
    match change.status:
        case "invalid":
            verdict = "the new files have errors"
        case "repaired":
            verdict = "the old files have errors, so there is nothing to compare"
        case "breaking" if change.ok:
            verdict = "breaking, which the new major version allows"
        case "breaking":
            verdict = "breaking. Raise the major version, or keep the contract compatible"
        case _:
            verdict = change.status
    old, new = change.old_version, change.new_version
    versions = f"{old} -> {new}" if old and new and old != new else old or new
    title = f"{change.name} {versions}" if versions else change.name
    return f"{title}: {verdict}"
