"""Keeps the final status and the result of each finished run in a temporary file."""

import atexit
import tempfile
from pathlib import Path

from skill_operator.api.run import SkillRunStatus
from skill_operator.base.object_key import ObjectKey


class ResultFiles:
    def __init__(self) -> None:
        self._keys: set[ObjectKey] = set()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def put(self, key: ObjectKey, status: SkillRunStatus, result: bytes) -> int:
        """Writes the run's file, and returns its size."""
        # A cleaner of old files may have removed the folder.
        if not self._folder or not Path(self._folder.name).exists():
            self._folder = tempfile.TemporaryDirectory(prefix="skillctl-runs-")
            atexit.register(self._folder.cleanup)
        size = self._file(key).write_bytes(b"%b\n%b" % (status.model_dump_json().encode(), result))
        self._keys.add(key)
        return size

    def get(self, key: ObjectKey) -> tuple[SkillRunStatus, bytes] | None:
        if key not in self._keys or not self._file(key).exists():
            return None
        status, _, result = self._file(key).read_bytes().partition(b"\n")
        return SkillRunStatus.model_validate_json(status), result

    def remove(self, key: ObjectKey) -> None:
        if key in self._keys:
            self._keys.remove(key)
            self._file(key).unlink(missing_ok=True)

    def _file(self, key: ObjectKey) -> Path:
        assert self._folder
        return Path(self._folder.name, ".".join(key))
