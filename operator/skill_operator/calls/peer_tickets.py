"""Signs the ticket for which a gateway tells a runner the addresses of one in-cluster peer."""

import base64
import hmac
from collections.abc import Iterable

from skill_operator.base.signing import sign
from skill_operator.contract.grants.permissions import Peer


def peer_ticket(signing_key: bytes, peer: Peer) -> str:
    text = base64.urlsafe_b64encode(peer.model_dump_json(exclude_defaults=True).encode()).decode()
    return f"{text}.{sign(signing_key, f'peer/{text}')}"


def verified_peer(ticket: str, signing_keys: Iterable[bytes]) -> Peer | None:
    text, _, signature = ticket.partition(".")
    expected = (sign(signing_key, f"peer/{text}").encode() for signing_key in signing_keys)
    if not any(hmac.compare_digest(signature.encode(), each) for each in expected):
        return None
    return Peer.model_validate_json(base64.urlsafe_b64decode(text))
