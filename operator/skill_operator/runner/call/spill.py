"""Moves a script's long stdout into a file of its workspace, for a caller that asks for that."""

import itertools
from pathlib import Path
from typing import BinaryIO


class StdoutFile:
    """It is made at the first write, and counts toward the call's disk limit like any file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: BinaryIO | None = None
        self.name: str | None = None

    def write(self, printed: bytearray) -> None:
        """Empties `printed` into the file."""
        self._file = self._file or self._create()
        self._file.write(printed)
        printed.clear()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _create(self) -> BinaryIO:
        """Takes the first free name, so it replaces no file and follows no link."""
        for number in itertools.count(1):
            self.name = f"stdout-{number}.txt" if number > 1 else "stdout.txt"
            try:
                return (self._folder / self.name).open("xb")
            except FileExistsError:
                continue
        raise AssertionError
