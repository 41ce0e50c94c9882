"""Tells a caller what a skill may reach, and who has signed it. It names no Secret."""

from collections.abc import Awaitable, Callable, Container, Iterable

from skill_operator.api.provenance import Provenance
from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route
from skill_operator.catalog.replies import HostReach, RevisionOrigin, SkillReach, VolumeReach
from skill_operator.contract.grants.permissions import Peer

ReadProvenance = Callable[[Revision], Awaitable[Provenance]]


async def provenance_as_routed(revision: Revision) -> Provenance:
    return revision.provenance


def reached(route: Route, visible: Container[ObjectKey]) -> list[Revision]:
    """Lists the revisions that a call may run: the skill's own, and those of all that it uses.

    A skill in another namespace counts only if it is visible, as the call could not reach it else.
    """
    revisions, seen = list(route.node.serving), {route.key}
    for revision in revisions:
        for node in route.graph.used_by(revision):
            admits = node.key.namespace == revision.namespace or node.key in visible
            if admits and node.key not in seen:
                seen.add(node.key)
                revisions += node.revisions
    return revisions


def reach(
    route: Route, revisions: list[Revision], name_for: Callable[[ObjectKey], str]
) -> SkillReach:
    """Adds up the grants of the revisions, since a call may use any of them."""
    settings = [revision.settings for revision in revisions if revision.has_code]
    permissions = [each.permissions for each in settings]
    keys = (ObjectKey(revision.namespace, revision.skill) for revision in revisions)
    hosts = (
        HostReach(host=host.host, methods=host.methods, credential=bool(host.credential))
        for each in permissions
        for host in each.hosts
    )
    volumes = (
        VolumeReach(
            path=volume.path,
            write=each.filesystem.write and not volume.read_only,
            delete=each.filesystem.delete and not volume.read_only,
        )
        for each in permissions
        for volume in each.volumes
    )
    return SkillReach(
        internet=any(each.network is True for each in permissions),
        hosts=list({host.model_dump_json(): host for host in hosts}.values()),
        peers=_distinct(_peer(peer) for each in permissions for peer in each.peers),
        volumes=list(dict.fromkeys(volumes)),
        secrets=len({use.name for each in permissions for use in each.secrets}),
        kubernetes=any(each.has_token for each in settings),
        models=any(each.model_requirements for each in settings),
        commands=any(revision.contract.takes_commands for revision in route.node.serving),
        skills=_distinct(name_for(key) for key in keys if key != route.key),
        permissions=_distinct(name for each in settings for name in each.required_permissions),
    )


def origin(revision: Revision, provenance: Provenance) -> RevisionOrigin:
    return RevisionOrigin(
        revision=revision.name,
        artifact=str(revision.artifact.reference) if revision.artifact else None,
        commit=provenance.commit,
        signed=bool(provenance.signatures),
        signers=provenance.signers,
    )


def _peer(peer: Peer) -> str:
    return str(peer.cidr) if peer.cidr else f"namespace {peer.namespace}"


def _distinct(names: Iterable[str]) -> list[str]:
    return sorted(set(names))
