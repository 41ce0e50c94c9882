"""The site that `skillctl serve` makes of a folder."""

import os
import re
import subprocess
from contextlib import nullcontext

from tests.harness.commands import SKILLCTL, skillctl
from tests.harness.site import Site
from tests.harness.skills import write
from tests.harness.waiting import wait_for


class ServeSite(Site):
    def __init__(self, folder, log_path, *options, program=SKILLCTL, env=None, quiet=False):
        self.folder = folder
        self.log_path = log_path
        folder.mkdir(exist_ok=True)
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

    def put(self, name, files):
        write(self.folder / name, files)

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
