"""Serves instruction and script skills in the Agent Skills format of agentskills.io.

Many published skills break that standard, and clients must then refuse them. So SKILL.md is
served as written where it conforms, and with its front matter corrected where it does not.
"""

import tempfile
import zipfile
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import yaml

from skill_operator.api.revision import Revision
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.context import Call
from skill_operator.calls.routes import Route, Target
from skill_operator.catalog.bundles import Bundles
from skill_operator.catalog.descriptions import described_target
from skill_operator.contract import yaml_tree
from skill_operator.contract.definition import Shape
from skill_operator.contract.diagnostics import Place, Report
from skill_operator.contract.layout import mode_of
from skill_operator.contract.limits import MAX_DESCRIPTION
from skill_operator.contract.text import TextError
from skill_operator.runner.bundle.archive import Member, Members, Spool

T = TypeVar("T")

DOCUMENT = "SKILL.md"


@dataclass(frozen=True)
class Manifest:
    front_matter: dict[str, Any]
    files: list[tuple[str, str, int]]
    """The path, digest and size of each."""
    artifact_digest: str


_manifests: WeakKeyDictionary[Target, Manifest] = WeakKeyDictionary()
_zips: WeakValueDictionary[Target, Member] = WeakValueDictionary()


def is_among(route: Route, call: Call) -> bool:
    """Says whether the skill is one of the Agent Skills, as this caller sees it."""
    return _is_agent_skill(described_target(route, call))


def targets_among(routes: list[Route], call: Call) -> dict[ObjectKey, Target]:
    shown = ((route.key, described_target(route, call)) for route in routes)
    return {key: target for key, target in shown if _is_agent_skill(target)}


def target_of(route: Route, call: Call) -> Target:
    if not _is_agent_skill(target := described_target(route, call)):
        raise Failure(
            ErrorKind.NOT_FOUND, f"{route.key.name} is a typed skill: it is called, not read"
        )
    return target


async def read(
    bundles: Bundles,
    call: Call,
    target: Target,
    pick: Callable[[Members], T],
    *,
    outline: bool = False,
) -> T:
    revision = target.revision
    return await bundles.read(
        call, revision, lambda files: pick(_conforming(revision, files)[1]), outline=outline
    )


async def read_manifests(
    bundles: Bundles, call: Call, targets: dict[ObjectKey, Target]
) -> dict[ObjectKey, Manifest]:
    """Leaves out a skill while its registry is down, so that the others can still be listed."""
    unread = deque(target for target in targets.values() if target not in _manifests)
    while unread:
        if (target := unread.popleft()) in _manifests:  # Another request has read it meanwhile.
            continue
        revision = target.revision
        upcoming = (each.revision for each in unread if not each.revision.artifact)
        try:
            describe = partial(_manifest, revision)
            _manifests[target] = await bundles.read(call, revision, describe, upcoming=upcoming)
        except Failure as failure:
            if failure.kind != ErrorKind.UNAVAILABLE or not revision.artifact:
                raise
    return {key: _manifests[target] for key, target in targets.items() if target in _manifests}


def _manifest(revision: Revision, stored: Members) -> Manifest:
    front_matter, files = _conforming(revision, stored)
    listing = [(path, _digest(file), file.size) for path, file in files.items()]
    return Manifest(front_matter, listing, _digest(artifact(files)))


def artifact(files: Members) -> Member:
    """Packs the skill as SKILL.md alone or as a zip. Every gateway gives the same bytes."""
    if len(files) == 1:
        return files[DOCUMENT]
    with tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for path, file in sorted(files.items()):
                entry = zipfile.ZipInfo(path)
                entry.external_attr = (0o100000 | mode_of(file.read(2))) << 16
                with archive.open(entry, "w") as copy:
                    copy.writelines(file.chunks())
        return Spool(packed).member(0, packed.tell())


async def read_zip(bundles: Bundles, call: Call, target: Target) -> Member | None:
    """Returns the zip of a skill that has several files. Downloads that overlap share one."""

    def pack(files: Members) -> Member | None:
        if len(files) == 1:
            return None
        return _zips.get(target) or _zips.setdefault(target, artifact(files))

    return await read(bundles, call, target, pack)


def _is_agent_skill(target: Target) -> bool:
    return target.revision.contract.shape != Shape.TYPED


def _digest(file: Member) -> str:
    return f"sha256:{file.sha256()}"


def _conforming(revision: Revision, stored: Members) -> tuple[dict[str, Any], Members]:
    # The Markdown parser is slow to import, and a gateway has no other use for it.
    from skill_operator.loader.formats import markdown

    contract, others = revision.contract, dict(stored)
    data = others.pop(contract.document).read()
    text = data.decode(errors="replace")
    document = markdown.split(text, contract.document, Report())
    written = _fields(document.front_matter or "")
    description = written.get("description")
    if not isinstance(description, str) or not description.strip():
        description = contract.description or revision.skill
    fields = written | {"name": revision.skill, "description": description[:MAX_DESCRIPTION]}
    if fields != written or not text.startswith(f"---\n{document.front_matter}---\n"):
        header = yaml.safe_dump(fields, allow_unicode=True, sort_keys=False)
        data = f"---\n{header}---\n\n{document.body}".encode()
    return fields, {DOCUMENT: Member.of(data), **others}


def _fields(front_matter: str) -> dict[str, Any]:
    """Reads front matter as a client would. It is empty unless it is a mapping that JSON holds."""
    try:
        fields: dict[str, Any] = yaml_tree.read_mapping(front_matter, Place(DOCUMENT)).as_json()
    except TextError:
        return {}
    return fields
