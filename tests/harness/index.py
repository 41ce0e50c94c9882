"""A private package index with wheels made on the spot, and a proxy that leads only to it."""

import base64
import hashlib
import io
import selectors
import socket
import zipfile
from http.server import BaseHTTPRequestHandler
from importlib.metadata import distribution

USER, PASSWORD = "reader", "index-s3cret"


def wheel(name, version, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {other}\n" for other in requires)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return {f"{name}-{version}-py3-none-any.whl": content.getvalue()}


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
        wheels[f"{name.replace('-', '_')}-{package.version}-py3-none-any.whl"] = content.getvalue()
    return wheels


def index(files):
    """A handler that serves `files`, a dict that the test may add to."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            name = self.path.strip("/").rpartition("/")[2]
            links = "".join(
                f'<a href="/files/{file}#sha256={hashlib.sha256(data).hexdigest()}">{file}</a>'
                for file, data in files.items()
                if file.startswith(f"{name.replace('-', '_')}-")
            )
            body = files.get(name, links.encode())
            allowed = self.headers["Authorization"] == f"Basic {login}"
            self.send_response(401 if not allowed else 200 if body else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body) * allowed))
            self.end_headers()
            if allowed and self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    return Handler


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
