"""Reads models' keys from the Secrets that the chart mounts into the gateway."""

from pathlib import Path

from skill_operator.api.models import ModelEndpoint

_FOLDER = Path("/etc/skill-models")


def mounted_key(endpoint: ModelEndpoint) -> str | None:
    """Reads the key anew each time, so that a rotated Secret applies without a restart."""
    if not endpoint.api_key_secret:
        return None
    try:
        return (_FOLDER / endpoint.api_key_secret).read_text("utf-8").strip()
    except (OSError, UnicodeDecodeError):
        return None
