"""Derives tokens from the platform's signing key."""

import hmac
from functools import lru_cache


@lru_cache(maxsize=4096)
def sign(signing_key: bytes, subject: str) -> str:
    return hmac.digest(signing_key, subject.encode(), "sha256").hex()


def feedback_authorization(signing_key: bytes, pod: str) -> str:
    return f"Bearer {sign(signing_key, f'feedback/{pod}')}"
