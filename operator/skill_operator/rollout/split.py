"""Decides which track a call belongs to. Every gateway of every release must agree on this."""

import hashlib
import json
from collections.abc import Mapping

from skill_operator.contract.names import property_name

_HASHES = 2**48


def hash_for_split(
    skill: str, hash_field: str, body: object, headers: Mapping[str, str], caller: str
) -> int | None:
    """Hashes the value that the canary splits on. Returns None if the call has no such value."""
    value: object = body
    if hash_field == "caller":
        value = caller
    elif hash_field.startswith("header:"):
        value = headers.get(hash_field.removeprefix("header:").strip().lower())
    else:
        for part in hash_field.split("."):
            fields = value if isinstance(value, dict) else {}
            value = fields[part] if part in fields else fields.get(property_name(part))
    if value is None or value == "":
        return None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
    digest = hashlib.sha256(f"{skill}\0{text}".encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6])


def in_canary(split_hash: int | None, percent: float) -> bool:
    return split_hash is not None and split_hash < _HASHES * percent / 100


def is_compared(split_hash: int, percent: float) -> bool:
    """Says whether a call counts in the analysis.

    A canary is compared with at most 19 times its share, or stable's calls would fill each window.
    """
    return in_canary(split_hash, 20 * percent)
