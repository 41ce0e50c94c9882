"""A package index and npm registry with files made on the spot, and a proxy that leads to it."""

import base64
import fcntl
import hashlib
import io
import json
import selectors
import socket
import tarfile
import zipfile
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from importlib.metadata import distribution
from urllib.parse import unquote, urlsplit

from tests.harness.commands import node_folder
from tests.harness.servers import serving

USER, PASSWORD, NPM_TOKEN = "reader", "index-s3cret", "npm-s3cret"
PORT = 8099
"""tests/cluster/values.yaml has the cluster look for packages on this port of the node."""


def wheel(name, version, requires=(), *, tag="py3-none-any", module=None, python=None):
    """A wheel with one module, which has the package's `VERSION`."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    metadata += "".join(f"Requires-Dist: {other}\n" for other in requires)
    if python:
        metadata += f"Requires-Python: {python}\n"
    files = {
        f"{module or name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": metadata,
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return {f"{name}-{version}-{tag}.whl": content.getvalue()}


def tarball(name, version, code=None, **fields):
    """An npm package whose index.js is `code`, or else exports its version."""
    manifest = json.dumps({"name": name, "version": version, **fields})
    files = {"package.json": manifest, "index.js": code or f"module.exports = {version!r};"}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return {f"{name.replace('/', '-').lstrip('@')}-{version}.tgz": content.getvalue()}


def installed(*names):
    """Wheels of pure Python packages that this environment has."""
    wheels = {}
    for name in names:
        package, content = distribution(name), io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for file in package.files:
                if file.suffix == ".py" or file.name in ("METADATA", "WHEEL"):
                    archive.writestr(file.as_posix(), file.read_binary())
                elif file.name == "RECORD":
                    archive.writestr(file.as_posix(), "")
        wheels[f"{name.replace('-', '_').lower()}-{package.version}-py3-none-any.whl"] = (
            content.getvalue()
        )
    return wheels


def _project_page(files, name, query):
    return "".join(
        f'<a href="/files/{file}{query}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
        for file, data in files.items()
        if file.lower().startswith(f"{name.replace('-', '_')}-") and not file.endswith(".tgz")
    ).encode()


def _packument(files, name, origin):
    versions = {}
    for file, data in files.items():
        if file.endswith(".tgz"):
            with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                manifest = json.load(archive.extractfile("package/package.json"))
            integrity = f"sha512-{base64.b64encode(hashlib.sha512(data).digest()).decode()}"
            dist = {"tarball": f"{origin}/npm/-/{file}", "integrity": integrity}
            if manifest["name"] == name:
                versions[manifest["version"]] = manifest | {"dist": dist}
    if not versions:
        return b""
    tags = {"latest": max(versions)}
    return json.dumps({"name": name, "versions": versions, "dist-tags": tags}).encode()


def index(files, *, login=True, query="", broken=(), requests=None):
    """A handler that serves `files`, a dict that the test may change, at /simple and /npm.

    Wheels are served only with `query`. The files in `broken` are listed but cannot be fetched,
    and `requests` is a list that gets each path.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            section, _, name = unquote(url.path).strip("/").partition("/")
            if requests is not None:
                requests.append(url.path)
            basic = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            wanted = f"Bearer {NPM_TOKEN}" if section == "npm" else f"Basic {basic}"
            if login and self.headers["Authorization"] != wanted:
                return self.answer(401)
            file = name.rpartition("/")[2]
            if section == "simple":
                body = _project_page(files, name, query)
            elif section == "npm" and file not in files:
                scheme = "https" if hasattr(self.connection, "cipher") else "http"
                body = _packument(files, name, f"{scheme}://{self.headers['Host']}")
            elif file in broken or (section == "files" and url.query != query[1:]):
                return self.answer(403)
            else:
                body = files.get(file, b"")
            return self.answer(200 if body else 404, body)

        def answer(self, status, body=b""):
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                with suppress(ConnectionError):  # uv hangs up once it has a wheel's metadata.
                    self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    return Handler


def variables(url, folder):
    """The settings with which `serve` installs from the index at `url`, and keeps no cache."""
    return {
        "UV_DEFAULT_INDEX": f"{url}/simple",
        "UV_NO_CACHE": "1",
        "npm_config_registry": f"{url}/npm/",
        "npm_config_cache": str(folder / "npm-cache"),
        "npm_config_offline": "false",
    }


def no_index(folder):
    """The settings with which `serve` finds no package, and asks no server."""
    return {
        "UV_DEFAULT_INDEX": folder.as_uri(),
        "npm_config_cache": str(folder / "npm-cache"),
        "npm_config_offline": "true",
    }


@contextmanager
def cluster_port():
    """Waits until no other test uses the port on which the cluster looks for packages."""
    with (node_folder() / "index.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield PORT


class OpenIndex:
    """An index with no login, which a test can fill, break, stop and start again."""

    def __init__(self, port=0):
        self.files, self.broken, self.requests = {}, set(), []
        self._port, self._running = port, ExitStack()
        self.start()

    def start(self):
        handler = index(self.files, login=False, broken=self.broken, requests=self.requests)
        self.url = self._running.enter_context(serving(handler, self._port))
        self._port = urlsplit(self.url).port

    def close(self):
        self._running.close()


def proxy_to(address):
    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with socket.create_connection(address) as far, selectors.DefaultSelector() as both:
                both.register(far, selectors.EVENT_READ, self.connection)
                both.register(self.connection, selectors.EVENT_READ, far)
                while (key := both.select()[0][0]) and (data := key.fileobj.recv(2**16)):
                    key.data.sendall(data)

        def log_message(self, *_):
            pass

    return Handler
