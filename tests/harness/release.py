"""A released commit, used through its own chart, image, skills and `skillctl`."""

import sys

from tests.harness.cluster import SYSTEM
from tests.harness.commands import ROOT, helm, run, testbed

COMMITS = (ROOT / "tests/releases.txt").read_text().split()
REPOSITORY = "localhost/skill-operator"


class Release:
    def __init__(self, commit, folder):
        self.image, self.folder = f"{REPOSITORY}:{commit}", folder
        self._commit = commit
        loaded = testbed("ctr", "images", "list", "--quiet").split()
        assert self.image in loaded, f"the testbed lacks {self.image}: run scripts/load-releases"
        run("git", "archive", f"--output={folder}/source.tar", commit, cwd=ROOT)
        run("tar", "--extract", "--file=source.tar", cwd=folder)

    def install(self, *options):
        image = f"--set-string=image.repository={REPOSITORY},image.tag={self._commit}"
        chart = self.folder / "charts/skill-operator"
        helm("install", "skill-operator", chart, "-n", SYSTEM, image, *options, "--wait")

    def skillctl(self, *args):
        program = "from skill_operator.cli.main import app; app()"
        source = f"PYTHONPATH={self.folder / 'operator'}"
        return run("env", source, sys.executable, "-c", program, *args)
