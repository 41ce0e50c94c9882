"""Turns what authors call a skill into the name and version that Kubernetes and callers use."""

import hashlib
import re
import unicodedata

VERSION = r"[0-9]{1,18}(?:\.[0-9]+)*(?:[-+][0-9A-Za-z][-+.0-9A-Za-z]*)?"


def kubernetes_name(text: str) -> str:
    """Turns any text into a DNS label.

    Where letters are lost, a hash of the whole text keeps similar names apart.
    """
    whole = unicodedata.normalize("NFKC", text).strip().lower()
    label = re.sub(r"[^a-z0-9]+", "-", whole).strip("-")
    loses_letters = any(each.isalnum() and not each.isascii() for each in whole)
    if 0 < len(label) <= 63 and not loses_letters:
        return label
    suffix = hashlib.sha256(whole.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{label[:54].rstrip('-') or 'skill'}-{suffix}"


def property_name(name: str) -> str:
    """Returns the name of an input in a tool's schema, where models' APIs allow few characters.

    Agents keep stale tool lists, so it must stay the same in every release.
    """
    if re.fullmatch(r"[-.\w]{1,64}", name, re.A):
        return name
    stem = re.sub(r"[^-.\w]+", "_", name, flags=re.A).strip("_")[:55] or "field"
    return f"{stem}_{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


def split_title(title: str) -> tuple[str, str | None]:
    """Returns a title's name and version: `risk-score-v2.1` gives `risk-score-v2` and `2.1`."""
    match = re.search(rf"(?<![A-Za-z0-9])[vV]({VERSION})[)）]?$", title[-80:])
    if not match:
        return title, None
    stem = title[: -len(match[0])].rstrip(" -_(（")
    return f"{stem}-v{major(match[1])}", match[1]


def major(version: str | None) -> int:
    """Returns the major number of a version, or 0 if there is none."""
    match = re.match(r"[0-9]+", version or "")
    return int(match[0]) if match else 0
