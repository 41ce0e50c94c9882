"""Servers that tests start, on the testbed's node, where pods can reach them."""

import socket
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

from tests.harness.commands import node_folder, run
from tests.harness.waiting import wait_for


def host():
    return "10.200.0.1" if node_folder() else "127.0.0.1"


def free_port():
    with socket.create_server((host(), 0)) as listener:
        return listener.getsockname()[1]


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def server_bind(self):
        # HTTPServer would look up its own name, and on the testbed wait for DNS to time out.
        TCPServer.server_bind(self)
        self.server_name, self.server_port = self.server_address


@contextmanager
def serving(handler, port=0, tls=None):
    with _Server((host(), port), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http{'s' * bool(tls)}://{host()}:{server.server_port}"
        finally:
            server.shutdown()


def folder_server(folder):
    return serving(partial(Quiet, directory=folder))


@contextmanager
def process(*command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as started:
        try:
            yield started
        finally:
            started.terminate()


@contextmanager
def postgresql(folder):
    """Yields the port, and a function that runs SQL as the superuser."""
    # PostgreSQL will not run as root.
    nobody, port = ("unshare", "--user", "--map-user=65534"), free_port()
    access = "--auth-local=trust", "--auth-host=scram-sha-256"
    run(*nobody, "initdb", "--no-sync", "-U", "postgres", *access, folder)
    with (folder / "pg_hba.conf").open("a") as rules:
        rules.write("host all all 10.0.0.0/8 scram-sha-256\n")

    def sql(text):
        return run("psql", "-h", folder, "-p", port, "-U", "postgres", "-c", text)

    with process(*nobody, "postgres", "-D", folder, "-h", host(), "-p", port, "-k", folder):
        wait_for(lambda: sql("SELECT 1"))
        yield port, sql


def forwarder(site, name, labels, to_port, port=5432):
    """Starts a pod that leads from `port` to a port of the node. Returns the pod's address."""
    container = {
        "name": "forward",
        "image": "localhost/busybox:testbed",
        "command": ["nc", "-ll", "-p", str(port), "-e", "nc", host(), str(to_port)],
        "ports": [{"name": "main", "containerPort": port}],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    user = {"runAsNonRoot": True, "runAsUser": 1, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"containers": [container], "securityContext": user, "terminationGracePeriodSeconds": 0}
    site.apply("v1", "Pod", name, labels, spec=spec)
    address = wait_for(lambda: site.get(f"pod/{name}")["status"].get("podIP"))
    wait_listening(address, port)
    return address


def service(site, name, selector, port=5432):
    """Makes a Service for forwarders, and returns its address once it leads to one."""
    ports = [{"port": port, "targetPort": "main"}]
    site.apply("v1", "Service", name, spec={"selector": selector, "ports": ports})
    address = site.get(f"service/{name}")["spec"]["clusterIP"]
    wait_listening(address, port)
    return address


def orders_database(site, port):
    """Puts the PostgreSQL on this port where the example expects it. Returns its host and port."""
    forwarder(site, "orders", {"app": "orders"}, port)
    service(site, "orders", {"app": "orders"})
    return {"host": f"orders.{site.namespace}", "port": "5432"}


def wait_listening(address, port):
    def accepts():
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((address, port)) == 0

    wait_for(accepts)
