"""A folder of wheels and npm tarballs, filled outside the testbed and served inside it."""

import base64
import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import canonicalize_name, parse_wheel_filename
from uv import find_uv_bin

from tests.harness.commands import run
from tests.harness.servers import Quiet

FOLDER = Path.home() / ".cache/skill-operator/mirror"
WHEELS, TARBALLS = FOLDER / "wheels", FOLDER / "tarballs"
PYTHON = "3.13"
LINUX = [f"manylinux_2_{minor}_x86_64" for minor in range(36, 4, -1)] + ["manylinux2014_x86_64"]


def _attempt(*command, **options):
    """A package that cannot be had is for the benchmark to report, so filling goes on."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        print(" ".join(done.stderr.split())[:300], flush=True)
    return None if done.returncode else done.stdout


def add(download, wanted):
    """Downloads these with all that they need, unless an earlier run has. Says if it could."""
    done = FOLDER / "done" / hashlib.sha256(json.dumps(wanted).encode()).hexdigest()
    if wanted and not done.exists():
        if not download(wanted):
            return False
        done.parent.mkdir(exist_ok=True)
        done.touch()
    return True


def from_pypi(requirements):
    options = "--universal", "--only-binary=:all:", f"--python-version={PYTHON}"
    command = find_uv_bin(), "pip", "compile", *options, "--format=pylock.toml", "-"
    lock = _attempt(*command, input="\n".join(requirements), cwd=tempfile.gettempdir())
    if lock is None:
        return False
    WHEELS.mkdir(parents=True, exist_ok=True)
    present = {(name, str(version)) for name, version, *_ in map(_parsed, WHEELS.iterdir())}
    pins = {}
    for package in tomllib.loads(lock).get("packages", []):
        if (package["name"], package["version"]) not in present:
            urls = " ".join(wheel["url"] for wheel in package.get("wheels", []))
            # A lock for every system also needs to read what only Windows installs.
            system = "linux" if "manylinux" in urls or "-any.whl" in urls else "windows"
            pins.setdefault(system, []).append(f"{package['name']}=={package['version']}")
    whole = True
    for system, wanted in pins.items():
        platforms = [f"--platform={tag}" for tag in (LINUX if system == "linux" else ["win_amd64"])]
        command = "pip", "download", "--no-deps", *options[1:], *platforms, f"--dest={WHEELS}"
        if _attempt(*command, *wanted) is None:
            for pin in wanted:
                whole &= _attempt(*command, pin) is not None
    return whole


def from_npm(dependencies):
    """Takes the packages for this system. No package's script runs."""
    TARBALLS.mkdir(parents=True, exist_ok=True)
    present = {(found["name"], found["version"]) for found in map(_manifest, TARBALLS.iterdir())}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "package.json").write_text(json.dumps({"dependencies": dependencies}))
        if _attempt("npm", "install", "--ignore-scripts", "--no-audit", cwd=folder) is None:
            return False
        lock = json.loads(Path(folder, "node_modules/.package-lock.json").read_text())
    installed = {
        (entry.get("name", path.rpartition("node_modules/")[2]), entry["version"])
        for path, entry in lock["packages"].items()
    }
    if wanted := [f"{name}@{version}" for name, version in installed - present]:
        run("npm", "pack", "--ignore-scripts", "--prefer-offline", *wanted, cwd=TARBALLS)
    return True


def _parsed(wheel):
    return parse_wheel_filename(wheel.name)


@cache
def _digest(file, algorithm):
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, algorithm).digest()


@cache
def _manifest(tarball):
    with tarfile.open(tarball) as archive:
        member = next(each for each in archive if each.name.split("/")[1:] == ["package.json"])
        return json.load(archive.extractfile(member))


def _project_page(name):
    return "".join(
        f'<a href="/wheels/{wheel.name}#sha256={_digest(wheel, "sha256").hex()}">{wheel.name}</a>'
        for wheel in WHEELS.glob("*.whl")
        if _parsed(wheel)[0] == canonicalize_name(name)
    )


def _packument(name, base):
    versions = {}
    for tarball in TARBALLS.glob("*.tgz"):
        if (manifest := _manifest(tarball))["name"] == name:
            integrity = "sha512-" + base64.b64encode(_digest(tarball, "sha512")).decode()
            dist = {"tarball": f"{base}/npm/-/{tarball.name}", "integrity": integrity}
            versions[manifest["version"]] = manifest | {"dist": dist}
    return versions and json.dumps({"name": name, "dist-tags": {}, "versions": versions})


class Mirror(Quiet):
    """Serves a simple index under /simple, and an npm registry under /npm."""

    def translate_path(self, path):
        return super().translate_path(path.replace("/npm/-/", "/tarballs/"))

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=FOLDER)

    def do_GET(self):
        root, _, name = unquote(self.path).strip("/").partition("/")
        if root == "simple":
            self._answer(_project_page(name), "text/html")
        elif root == "npm" and not name.startswith("-/"):
            self._answer(_packument(name, f"http://{self.headers['Host']}"), "application/json")
        else:
            super().do_GET()

    def _answer(self, text, media_type):
        if not text:
            print(f"The mirror lacks {self.path}", file=sys.stderr)
            self.send_error(404)
            return
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
