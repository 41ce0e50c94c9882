"""Signs the ticket for which a gateway tells a runner the addresses of one in-cluster peer."""

import base64
from collections.abc import Iterable

from skill_operator.base.signing import is_signed, sign
from skill_operator.contract.grants.permissions import Peer


def peer_ticket(signing_key: bytes, peer: Peer) -> str:
    text = base64.urlsafe_b64encode(peer.model_dump_json(exclude_defaults=True).encode()).decode()
    return f"{text}.{sign(signing_key, f'peer/{text}')}"


def verified_peer(ticket: str, signing_keys: Iterable[bytes]) -> Peer | None:
    text, _, signature = ticket.partition(".")
    if not is_signed(signature.encode(), signing_keys, lambda key: sign(key, f"peer/{text}")):
        return None
    return Peer.model_validate_json(base64.urlsafe_b64decode(text))
