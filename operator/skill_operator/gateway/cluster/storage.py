"""Opens the store that the chart's `storage` names."""

from pathlib import Path

from skill_operator.api.platform import Storage
from skill_operator.storage.objects import BucketStore, FolderStore, ObjectStore

_CLAIM = Path("/var/lib/skill-storage")
_CA_FILE = Path("/etc/skill-storage/ca.crt")


def open_store(storage: Storage) -> ObjectStore | None:
    if storage.url:
        ca = _CA_FILE.read_bytes() if _CA_FILE.exists() else None
        return BucketStore(storage.url, storage.options, ca)
    return FolderStore(_CLAIM) if storage.claim else None
