"""Gives a benchmark its site: a namespace inside the testbed, and otherwise `skillctl serve`."""

import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.bench.measuring import SIGNED_IN, TOKEN
from tests.harness import api, platform
from tests.harness.cluster import SYSTEM, ClusterSite, find_gateway
from tests.harness.commands import node_folder
from tests.harness.s3 import LOGIN, s3_server
from tests.harness.serve import ServeSite

# `serve` has no options for what only the chart sets, so a program changes that before it starts.
_PROGRAM = """\
#!{python}
{changes}
from skill_operator.cli.main import app
app()
"""
_BUCKET = """
from skill_operator.local import storage
from skill_operator.storage.objects import BucketStore
storage.FolderStore = lambda _: BucketStore({url!r}, {options!r})
"""


def signed_in(folder, log, **options):
    """A served folder that requires a token, which its client sends."""
    site = ServeSite(folder, log, "--token", TOKEN, quiet=True, **options)
    site.headers = SIGNED_IN
    site.http.headers.update(SIGNED_IN)
    return site


@contextmanager
def some_site(changes=None):
    """Under `serve`, the Python in `changes` runs first. Its state is in `site.state`."""
    if node_folder():
        with closing(ClusterSite("bench")) as site:
            yield site
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder, options = Path(scratch), {}
        if changes:
            options["program"] = program = folder / "skillctl"
            program.write_text(_PROGRAM.format(python=sys.executable, changes=changes))
            program.chmod(0o700)
        state = {"XDG_STATE_HOME": str(folder / "state")}
        site = signed_in(folder / "skills", folder / "log", env=state, **options)
        with closing(site):
            site.state = folder / "state"
            yield site


@contextmanager
def site_with_a_bucket():
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch)) as s3:
        if node_folder():
            secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bucket-login"}}
            api.apply(secret | {"stringData": LOGIN}, SYSTEM)
            storage = {"claim": "", "url": s3.url, "credentialsSecret": "bucket-login"}
            with platform.reconfigured(storage=storage | {"options": {"endpoint": s3.endpoint}}):
                find_gateway.cache_clear()
        try:
            with some_site(_BUCKET.format(url=s3.url, options=s3.options)) as site:
                yield site
        finally:
            platform.restore()
