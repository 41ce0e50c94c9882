"""Turns what authors call a skill into the name and version that Kubernetes and callers use."""

import hashlib
import re
import unicodedata

VERSION = r"[0-9]{1,18}(?:\.[0-9]+)*(?:[-+][0-9A-Za-z][-+.0-9A-Za-z]*)?"


def kubernetes_name(text: str) -> str:
    """A DNS label. Where letters are lost, a hash of the whole keeps neighbours apart."""
    whole = unicodedata.normalize("NFKC", text).strip().lower()
    label = re.sub(r"[^a-z0-9]+", "-", whole).strip("-")
    if 0 < len(label) <= 63 and not any(c.isalnum() and not c.isascii() for c in whole):
        return label
    suffix = hashlib.sha256(whole.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{label[:54].rstrip('-') or 'skill'}-{suffix}"


def split_title(title: str) -> tuple[str, str | None]:
    """`risk-score-v2.1` is the name `risk-score-v2` at version `2.1`."""
    match = re.search(rf"(?<![A-Za-z0-9])[vV]({VERSION})[)）]?$", title[-80:])
    if not match:
        return title, None
    stem = title[: -len(match[0])].rstrip(" -_(（")
    return f"{stem}-v{major(match[1])}", match[1]


def major(version: str | None) -> int:
    match = re.match(r"[0-9]+", version or "")
    return int(match[0]) if match else 0
