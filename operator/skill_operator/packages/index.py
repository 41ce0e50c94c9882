"""Reads the package index's credentials, and signs the URLs by which pods fetch wheels."""

import base64
from pathlib import Path

from skill_operator.api import names
from skill_operator.base.signing import sign

CA_FILE = Path("/etc/skill-index/ca/ca.crt")
_CREDENTIALS = Path("/etc/skill-index/credentials")


def credentials() -> tuple[str, str] | None:
    """Reads the username and password, each time anew so that a rotation needs no restart."""
    if not (_CREDENTIALS / "password").exists():
        return None
    username = (_CREDENTIALS / "username").read_text().strip()
    password = (_CREDENTIALS / "password").read_text().strip()
    return username, password


def url_signature(signing_key: bytes, url: str) -> str:
    return sign(signing_key, f"wheel/{url}")[:32]


def relay_url(url: str, signing_key: bytes, operator_namespace: str) -> str:
    """Returns the signed URL at which a pod gets this wheel through the gateway."""
    folder, _, file = url.rpartition("/")
    service = f"http://{names.PACKAGES_SERVICE}.{operator_namespace}.svc:{names.PACKAGES_PORT}"
    encoded = base64.urlsafe_b64encode(folder.encode()).decode()
    return f"{service}/{url_signature(signing_key, url)}/{encoded}/{file}"
