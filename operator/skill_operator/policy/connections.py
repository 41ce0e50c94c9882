"""Builds the rules by which a revision's runner and its proxy make connections."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

from skill_operator.api.revision import Revision
from skill_operator.contract.composition.settings import ModelMock
from skill_operator.contract.grants.hosts import Credential, Host
from skill_operator.contract.grants.permissions import Peer, Permissions
from skill_operator.policy.addresses import INTERNET
from skill_operator.policy.grants import Ceiling
from skill_operator.runner.network.rules import CredentialRule, HostRule, PeerRule, Rules


def asked_peers(permissions: Permissions, with_internet: list[Peer]) -> list[Peer]:
    """Lists the peers that a skill may dial, with `network: true` spelled out."""
    return INTERNET + with_internet if permissions.network is True else permissions.peers


def local_rules(revision: Revision, *, has_models: bool = False) -> Rules:
    """Returns the rules where no policy applies, so that a skill has all that it asks for."""
    permissions = revision.settings.permissions
    peers = [_peer_rule(peer) for peer in asked_peers(permissions, [])]
    return Rules(
        skill=f"{revision.namespace}/{revision.skill}",
        revision=revision.name,
        hosts=list(map(host_rule, permissions.hosts)),
        peers=peers,
        api_server=revision.settings.has_token,
        skills=bool(revision.settings.dependencies.skills),
        models=_gets_models(revision, has_models),
        policy_peers=peers,
    )


def _gets_models(revision: Revision, are_granted: bool) -> bool:
    """A skill with a network may use a provider of its own. It keeps that until it gets a model."""
    mocks = (mock for example in revision.contract.examples for mock in example.mocks or ())
    expects_them = not revision.settings.has_network or any(isinstance(m, ModelMock) for m in mocks)
    return bool(revision.settings.model_requirements) and (are_granted or expects_them)


def cluster_rules(revision: Revision, ceiling: Ceiling, ticket: Callable[[Peer], str]) -> Rules:
    """Returns the rules for a pod. `ticket` signs a peer, whose addresses a gateway then tells."""

    def rules_for(peers: list[Peer]) -> list[PeerRule]:
        return [_peer_rule(peer, None if peer.cidr else ticket(peer)) for peer in peers]

    permissions = revision.settings.permissions
    return replace(
        local_rules(revision, has_models=any(policy.models for policy in ceiling.policies)),
        peers=rules_for(asked_peers(permissions, ceiling.with_internet)),
        policy_peers=rules_for([peer for peer in ceiling.peers if peer.cidr or permissions.hosts]),
        with_internet=rules_for([peer for peer in ceiling.with_internet if peer.cidr]),
        cluster_cidrs=list(map(str, ceiling.cluster_cidrs)),
        ca_certificates=ceiling.ca_certificates if revision.has_proxy else "",
    )


def _peer_rule(peer: Peer, ticket: str | None = None) -> PeerRule:
    return PeerRule(peer.ports, str(peer.cidr) if peer.cidr else None, ticket)


def host_rule(host: Host) -> HostRule:
    credential = credential_rule(host.credential) if host.credential else None
    return HostRule(host.host, host.ports, [*(host.methods or ())], host.paths or [], credential)


def credential_rule(credential: Credential) -> CredentialRule:
    if oauth := credential.oauth:
        return CredentialRule(
            credential.secret,
            header=credential.header,
            token_url=oauth.token_url,
            scopes=oauth.scopes,
            audience=oauth.audience,
        )
    digest = hashlib.sha256(f"{credential.secret}/{credential.key}".encode()).hexdigest()
    return CredentialRule(
        credential.secret,
        credential.key,
        credential.env,
        f"placeholder-{digest[:24]}",
        credential.header,
        credential.query,
    )
