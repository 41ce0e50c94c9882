"""The site that `skillctl serve` makes of a folder."""

import ctypes
import json
import os
import re
import subprocess
import tempfile
from contextlib import nullcontext
from pathlib import Path

from tests.harness.commands import SKILLCTL, skillctl
from tests.harness.site import Site
from tests.harness.skills import write
from tests.harness.waiting import wait_for

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def _move_over(draft, folder):
    """Puts one folder in the place of another in one step, which `rename` does only if empty."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(folder)
        return
    renameat2 = ctypes.CDLL(None, use_errno=True).renameat2
    if renameat2(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), f"cannot exchange {draft} and {folder}")


class ServeSite(Site):
    """Unless `bare`, it has --shell, and a file for --values in which `put` keeps settings."""

    def __init__(
        self, folder, log_path, *options, program=SKILLCTL, env=None, quiet=False, bare=False
    ):
        self.folder = folder
        self.log_path = log_path
        folder.mkdir(exist_ok=True)
        self._values = log_path.with_suffix(".values.yaml")
        if not bare and program == SKILLCTL:
            self._write_settings(self._read_settings())
            options = ("--shell", "--values", self._values, *options)
        with log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [program, "serve", folder, "--port", "0", *["--verbose"] * (not quiet), *options],
                cwd=log_path.parent,
                env=os.environ | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            super().__init__(wait_for(self._address))
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    def _address(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"skillctl serve ended:\n{self.log()}")
        found = re.search(r"http://127\.0\.0\.1:\d+", self.log())
        assert found, self.log()
        return found[0]

    def skillctl(self, *args):
        return skillctl(*args, "--server", self.url)

    def log(self):
        return self.log_path.read_text("utf-8", "replace")

    def child_processes(self):
        """The folders in /proc of its runners and proxies."""
        children = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [Path("/proc", pid) for file in children for pid in file.read_text().split()]

    def put(self, name, files, settings=None):
        before = self._read_settings()
        changes = (before.get(name) or None) != (settings or None)
        if changes:
            # Faulty values hold every edit back, so files and settings arrive as one change.
            self._write_settings(before | {"(being written)": {}})
        # `serve` would load a folder that is half written, and a test would take that for ready.
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as aside:
            write(draft := Path(aside, "draft"), files)
            _move_over(draft, self.folder / name)
        if changes:
            self._write_settings(before | {name: settings})

    def _read_settings(self):
        return json.loads(self._values.read_text())["skills"] if self._values.exists() else {}

    def _write_settings(self, skills):
        draft = self._values.with_suffix(".draft")
        draft.write_text(json.dumps({"skills": skills}))
        draft.replace(self._values)

    def runner_log(self):
        return nullcontext(self.log)

    def describe(self):
        return "\n".join(self.log().splitlines()[-60:])

    def close(self):
        super().close()
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self.process.wait()
