"""Derives tokens from the platform's signing key."""

import hashlib
import hmac
from collections.abc import Callable, Iterable
from functools import lru_cache


@lru_cache(maxsize=4096)
def sign(signing_key: bytes, subject: str) -> str:
    return hmac.digest(signing_key, subject.encode(), "sha256").hex()


def hashed_token(signing_key: bytes, subject: str) -> str:
    """Returns what a pod holds in place of its token, so that no skill can learn the token."""
    return hashlib.sha256(sign(signing_key, subject).encode()).hexdigest()


def is_signed(
    offered: bytes, signing_keys: Iterable[bytes], token_for: Callable[[bytes], str]
) -> bool:
    """Says whether one of the keys gives the offered token. It compares in constant time."""
    return any(hmac.compare_digest(offered, token_for(key).encode()) for key in signing_keys)


def feedback_authorization(signing_key: bytes, pod: str) -> str:
    return f"Bearer {sign(signing_key, f'feedback/{pod}')}"
