"""A real S3 server, SeaweedFS, which listens where both pods and `serve` can reach it."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.harness.servers import free_port, host
from tests.harness.site import PLAIN_HTTP
from tests.harness.waiting import wait_for

BUCKET = "skills"
LOGIN = {"AWS_ACCESS_KEY_ID": "operator", "AWS_SECRET_ACCESS_KEY": "not-for-skills"}


def _program():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    tools = Path(os.environ.get("TESTBED_CACHE") or cache / "skill-testbed", "tools/bin")
    found = shutil.which("weed") or shutil.which("weed", path=tools)
    if not found and os.environ.get("CI") != "true":
        pytest.skip("needs SeaweedFS, which `tests/testbed/testbed install` brings")
    return found


class S3Server:
    def __init__(self, folder):
        self._folder = folder
        ports = {
            f"{part}.port{kind}": free_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.endpoint = f"http://{host()}:{ports['s3.port']}"
        self.url = f"s3://{BUCKET}/operator"
        self.options = {"endpoint": self.endpoint} | {k.lower()[4:]: v for k, v in LOGIN.items()}
        self._master = f"http://{host()}:{ports['master.port']}"
        self._filer = f"http://{host()}:{ports['filer.port']}"
        key, secret = LOGIN.values()
        user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
        config = folder / "s3.json"
        config.write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
        options = ports | {
            "dir": folder,
            "ip": host(),
            "s3.config": config,
            "s3.port.iceberg": 0,
            "s3.localSocket": folder / "s3.sock",
            "filer.localSocket": folder / "filer.sock",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 2048,
            "volume.max": 32,
        }
        self._command = [_program(), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
        self._start()

    def _start(self):
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)

    def wait_ready(self):
        def has_bucket():
            try:
                made = httpx.post(f"{self._filer}/buckets/{BUCKET}/", **PLAIN_HTTP)
                grown = httpx.get(
                    f"{self._master}/vol/grow?collection={BUCKET}&count=4", **PLAIN_HTTP
                )
                httpx.get(self.endpoint, **PLAIN_HTTP)
            except httpx.TransportError:
                return False
            return made.status_code in (201, 409) and grown.is_success

        wait_for(has_bucket)

    @contextmanager
    def refusing(self):
        """The server is killed, and started again afterwards."""
        self.stop()
        yield
        self._start()
        self.wait_ready()

    def stop(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def s3_server(folder):
    server = S3Server(folder)
    try:
        server.wait_ready()
        yield server
    finally:
        server.stop()
