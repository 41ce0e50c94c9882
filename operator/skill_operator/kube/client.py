"""Sends requests to the API server. Objects are dicts, since the library's models are slow."""

import asyncio
import json
import math
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from prometheus_client import Counter

from skill_operator.base.workqueue import Retry
from skill_operator.kube.access.credentials import CredentialError
from skill_operator.kube.access.kubeconfig import read_kubeconfig
from skill_operator.kube.access.session import ApiAccess, NoCredential
from skill_operator.kube.cached.metadata import Metadata
from skill_operator.kube.kinds import POD, Kind, Object
from skill_operator.kube.nesting import cut_deep_values

_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
WATCH_SECONDS = 50
_PAGE_BYTES = 2 * 2**20
_MAX_RETRIES = 10
_MAX_RETRY_AFTER_SECONDS = 60
_WRITES = Counter("skill_api_writes", "Requests to the API server other than reads.", ["resource"])


def _plural(path: str) -> str:
    return re.sub(r"^/(api|apis/[^/]+)/[^/]+/(namespaces/[^/]+/)?", "", path).partition("/")[0]


class ApiError(Retry):
    def __init__(self, status: int, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status. It is 0 if the API server could not be reached."""
        self.retry_after = retry_after
        """The seconds after which a busy API server asks to be tried again."""

    @property
    def refused(self) -> bool:
        """True if the request itself is at fault, so that sending it again does not help."""
        return self.status in (400, 403, 413, 422)


async def error_in(response: aiohttp.ClientResponse) -> ApiError:
    """Reads a failed reply, which may be that of a load balancer and not a Status."""
    message = await response.text(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        message = str(json.loads(message)["message"])
    asked = response.headers.get("Retry-After", "")
    wait = None
    if (response.status == 429 or response.status >= 500) and re.fullmatch("[0-9]{1,9}", asked):
        wait = min(int(asked), _MAX_RETRY_AFTER_SECONDS)
    return ApiError(response.status, message or f"HTTP {response.status}", wait)


@contextmanager
def _as_api_error() -> Iterator[None]:
    try:
        yield
    except (CredentialError, NoCredential) as error:
        raise ApiError(0, str(error)) from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, f"cannot reach the API server: {str(error) or 'timed out'}") from error


def _parse_json(data: bytes | bytearray) -> Any:
    """Parses a reply, even one that is nested too deeply for Python."""
    try:
        return json.loads(data)
    except RecursionError:
        return json.loads(cut_deep_values(bytes(data)))


class Pager:
    """Reads the pages of one list, and adapts their length so that each is small in bytes.

    Parsed JSON can take 25 times the size of its text, and one object can be 1.5 MiB.
    """

    def __init__(self, most_items: int = 100) -> None:
        self._most_items = most_items
        self.limit = most_items
        """The number of items to ask for in the next request."""

    async def read(self, response: aiohttp.ClientResponse) -> bytearray | None:
        """Returns the page's text, or None if it must be asked for again with the new limit."""
        data = bytearray()
        async with response:
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > _PAGE_BYTES and self.limit > 1:
                    self.limit = max(1, self.limit // 8)
                    return None
        if len(data) < _PAGE_BYTES // 4:
            self.limit = min(self._most_items, 2 * self.limit)
        return data


class KubeClient:
    def __init__(self, access: Any, namespace: str = "default") -> None:
        """`access` is an ApiAccess, or the library's Configuration to make one from."""
        self._access = access if isinstance(access, ApiAccess) else ApiAccess(access)
        self._session: aiohttp.ClientSession | None = None
        self.namespace = namespace
        """The namespace of the kubeconfig's context."""

    @classmethod
    def in_cluster(cls) -> Self:
        configuration = Configuration()
        config.load_incluster_config(configuration)
        return cls(configuration)

    @classmethod
    async def from_kubeconfig(cls, context: str | None) -> Self:
        with _as_api_error():
            return cls(*await read_kubeconfig(context))

    async def aclose(self) -> None:
        await self._access.credentials.aclose()
        if self._session:
            await self._session.close()

    @property
    def server(self) -> str:
        return self._access.server

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Returns an aiohttp session that trusts the API server, and acts as the user."""
        return self._access.session(*middlewares)

    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: dict[str, Any],
        headers: dict[str, str],
        timeout: float,
    ) -> aiohttp.ClientResponse:
        """Sends the request, and again for as long as its time allows if it is told to wait."""
        self._session = self._session or self.session()
        if method != "GET":
            _WRITES.labels("dry run" if query.get("dryRun") else _plural(path)).inc()
        # The time that a person takes to answer a plugin's prompt is not the request's.
        await self._access.credentials.current()
        deadline, retries = time.monotonic() + (timeout or math.inf), 0
        while True:
            left = max(deadline - time.monotonic(), 0.001) if timeout else None
            response = await self._session.request(
                method,
                self.server + path,
                params={name: str(value) for name, value in query.items() if value},
                headers=headers,
                json=body,
                timeout=aiohttp.ClientTimeout(total=left, sock_connect=5),
            )
            if response.ok:
                return response
            error = await error_in(response)
            wait = error.retry_after
            if wait is None or retries == _MAX_RETRIES or time.monotonic() + wait >= deadline:
                try:
                    raise error
                finally:
                    del error  # Its traceback holds this frame, which would make a cycle.
            await asyncio.sleep(wait)
            retries += 1

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        headers: dict[str, str] | None = None,
        timeout: float = 30,
        **query: object,
    ) -> Object:
        with _as_api_error():
            response = await self._send(method, path, body, query, headers or {}, timeout)
            result: Object = _parse_json(await response.read())
            return result

    async def get(self, kind: Kind, namespace: str, name: str, *, since: int = 0) -> Object | None:
        """With `since`, that version or a later one will do, which spares etcd a read."""
        try:
            return await self.request("GET", kind.path(namespace, name), resourceVersion=since)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, kind: Kind, body: Object, *, timeout: float = 30) -> Object:
        path = kind.path(body.get("metadata", {}).get("namespace", ""))
        return await self.request("POST", path, body, timeout=timeout)

    async def patch(
        self,
        kind: Kind,
        namespace: str,
        name: str,
        patch: Object | list[Object],
        *,
        status: bool = False,
        dry_run: bool = False,
    ) -> Object:
        """Sends a dict as a merge patch, and a list as a JSON patch."""
        form = "json-patch" if isinstance(patch, list) else "merge-patch"
        return await self.request(
            "PATCH",
            kind.path(namespace, name) + ("/status" if status else ""),
            patch,
            headers={"Content-Type": f"application/{form}+json"},
            dryRun="All" if dry_run else None,
            fieldValidation="Strict",
        )

    async def patch_if_unchanged(
        self, kind: Kind, metadata: Metadata, patch: Object | list[Object], *, status: bool = False
    ) -> Object:
        """Patches the object only if it still has this version. Otherwise the status is 409."""
        version = str(metadata.version)
        if isinstance(patch, list):
            patch = [{"op": "add", "path": "/metadata/resourceVersion", "value": version}, *patch]
        else:
            patch = patch | {"metadata": patch.get("metadata", {}) | {"resourceVersion": version}}
        return await self.patch(kind, *metadata.key, patch, status=status)

    async def delete(self, kind: Kind, metadata: Metadata) -> None:
        """Deletes this very object, and not a later one of the same name."""
        options = {"preconditions": {"uid": metadata.uid}, "propagationPolicy": "Background"}
        try:
            await self.request("DELETE", kind.path(*metadata.key), options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def pages(
        self, kind: Kind, namespace: str = "", selector: str = "", *, metadata_only: bool = False
    ) -> AsyncIterator[Object]:
        """Lists a kind, and yields one page at a time."""
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        pager = Pager(500) if metadata_only else Pager()
        path, query = kind.path(namespace), {"labelSelector": selector}
        while True:
            with _as_api_error():
                limited = query | {"limit": pager.limit}
                response = await self._send("GET", path, None, limited, dict(headers), 30)
                data = await pager.read(response)
            if data is None:
                continue
            page = _parse_json(data)
            page["items"] = page["items"] or []
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def items(self, kind: Kind, namespace: str = "", selector: str = "") -> list[Object]:
        return [
            item async for page in self.pages(kind, namespace, selector) for item in page["items"]
        ]

    async def log(
        self, namespace: str, pod: str, *, seconds: int, follow: bool = False
    ) -> AsyncIterator[str]:
        """Yields the lines of a pod's log, each with its time in front."""
        query = {
            "timestamps": "true",
            "sinceSeconds": seconds,
            "follow": "true" if follow else None,
        }
        path = f"{POD.path(namespace, pod)}/log"
        with _as_api_error():
            async with await self._send("GET", path, None, query, {}, 0) as response:
                async for line in response.content:
                    yield line.decode(errors="replace").rstrip("\n")

    async def watch(
        self,
        kind: Kind,
        namespace: str,
        since: str,
        *,
        metadata_only: bool = False,
        **selectors: str,
    ) -> AsyncIterator[tuple[str, Object]]:
        """Yields each change after `since`, and ends within a minute."""
        headers = {"Accept": _METADATA_ONLY.format("")} if metadata_only else {}
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": WATCH_SECONDS,
            **selectors,
        }
        with _as_api_error():
            path = kind.path(namespace)
            async with await self._send(
                "GET", path, None, query, headers, WATCH_SECONDS + 10
            ) as response:
                while line := await response.content.readuntil(max_size=2**26):
                    event = _parse_json(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
