"""Reads and writes the testbed's objects over one kept-alive connection.

Starting `kubectl` costs as much CPU as fifty requests, and tests poll. A refused request raises
AssertionError with the API server's message, as a failed `kubectl` does.
"""

import base64
import json
import ssl
from functools import cache
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import httpx
import yaml

from tests.harness.commands import node_folder

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, namespace, name=None):
        """The path of one object, or without `name` of all in the namespace."""
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if self.namespaced and namespace:
            parts += ["namespaces", namespace]
        parts.append(self.plural)
        if name:
            parts.append(name)
        return "/".join(parts)


@cache
def _client():
    if not node_folder():
        raise RuntimeError("tests reach a cluster only inside `tests/testbed/testbed run`")
    config = yaml.safe_load((node_folder() / "super-admin.conf").read_text())
    user = config["users"][0]["user"]
    trust = ssl.create_default_context(cafile=node_folder() / "pki/ca.crt")
    with NamedTemporaryFile(buffering=0) as identity:
        for part in ("client-certificate-data", "client-key-data"):
            identity.write(base64.b64decode(user[part]))
        trust.load_cert_chain(identity.name)
    server = config["clusters"][0]["cluster"]["server"]
    return httpx.Client(base_url=server, verify=trust, timeout=60, trust_env=False)


def disconnect():
    if _client.cache_info().currsize:
        _client().close()
        _client.cache_clear()


def _request(method, path, *, missing_ok=False, **options):
    __tracebackhide__ = True
    reply = _client().request(method, path, **options)
    if missing_ok and reply.status_code == 404:
        return None
    assert reply.is_success, f"{method} {path}\n{reply.text}"
    return reply.json()


@cache
def _resource(name):
    """Finds a resource by its plural, its singular or its kind."""
    for root in ("/api", "/apis"):
        for group in _request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
            preferred = group["versions"][0]
            api_version = f"{group['metadata'].get('name', '')}/{preferred['version']}".lstrip("/")
            for found in preferred.get("resources", []):
                if name.lower() in (found["resource"], found["singularResource"]):
                    kind, namespaced = found["responseKind"]["kind"], found["scope"] == "Namespaced"
                    return Resource(api_version, kind, found["resource"], namespaced)
    raise AssertionError(f"the API server has no resource {name}")


def get(what, namespace=None, *, labels="", fields="", missing_ok=False):
    """Returns the object `kind/name`, or for `kind,kind` a List of all that the selectors match."""
    kinds, _, name = what.partition("/")
    if name:
        return _request("GET", _resource(kinds).path(namespace, name), missing_ok=missing_ok)
    selectors = {"labelSelector": labels, "fieldSelector": fields}
    items = []
    for resource in map(_resource, kinds.split(",")):
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        listed = _request("GET", resource.path(namespace), params=selectors)
        items += [identity | item for item in listed["items"]]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def create(body, namespace=None):
    _request("POST", _resource(body["kind"]).path(namespace), json=body)


def apply(body, namespace=None):
    """Does what `kubectl apply --server-side` does."""
    _request(
        "PATCH",
        _resource(body["kind"]).path(namespace, body["metadata"]["name"]),
        params={"fieldManager": "kubectl", "fieldValidation": "Strict"},
        headers={"Content-Type": "application/apply-patch+yaml"},
        content=json.dumps(body, ensure_ascii=False),
    )


def delete(what, namespace=None, **params):
    """Starts to delete the object `kind/name` if it exists, or all objects of a `kind`."""
    kind, _, name = what.partition("/")
    _request("DELETE", _resource(kind).path(namespace, name), params=params, missing_ok=True)
