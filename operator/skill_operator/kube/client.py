"""Requests to the API server, with dicts in place of the client's slow typed models."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import ApiClient, Configuration
from prometheus_client import Counter
from yaml import YAMLError

from skill_operator.base.workqueue import Retry
from skill_operator.kube.cached.metadata import Metadata
from skill_operator.kube.kinds import POD, Kind, Object
from skill_operator.kube.nesting import cut_deep_values

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_WATCH_SECONDS = 50
_PAGE_BYTES = 2 * 2**20
"""Parsed, JSON can take 25 times its size, so a larger page is asked for again in parts."""
_WRITES = Counter("skill_api_writes", "Requests to the API server other than reads.", ["resource"])


def _plural(path: str) -> str:
    return re.sub(r"^/(api|apis/[^/]+)/[^/]+/(namespaces/[^/]+/)?", "", path).partition("/")[0]


class ApiError(Retry):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 where the API server could not be reached."""

    @property
    def refused(self) -> bool:
        """The request itself is at fault, so that sending it again is no cure."""
        return self.status in (400, 403, 413, 422)


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ApiError(0, f"cannot reach the API server: {str(error) or 'timed out'}") from error


def _parse(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data)
    except RecursionError:
        return json.loads(cut_deep_values(bytes(data)))


async def _read_up_to(response: aiohttp.ClientResponse, limit: float) -> bytearray | None:
    """Returns the body, or None if it is longer than the limit."""
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > limit:
            return None
    return data


class KubeClient:
    def __init__(self, configuration: Any, namespace: str = "default") -> None:
        # Python 3.13's strict mode rejects the CAs of older EKS clusters.
        configuration.disable_strict_ssl_verification = True
        self._api = ApiClient(configuration)
        self.namespace = namespace
        """That of the kubeconfig's context."""

    @classmethod
    def in_cluster(cls) -> Self:
        configuration = Configuration()
        config.load_incluster_config(configuration)
        return cls(configuration)

    @classmethod
    async def from_kubeconfig(cls, context: str | None) -> Self:
        configuration = Configuration()
        try:
            loader = await config.load_kube_config(
                context=context, client_configuration=configuration
            )
        except (config.ConfigException, OSError, TypeError, YAMLError) as error:
            cause = "it is empty" if isinstance(error, TypeError) else error
            raise ApiError(0, f"cannot use the kubeconfig: {cause}") from error
        return cls(configuration, loader.current_context["context"].get("namespace", "default"))

    async def aclose(self) -> None:
        await self._api.close()

    @property
    def server(self) -> str:
        return str(self._api.configuration.host)

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A plain session with this client's trust, and a token that is always current."""

        configuration = self._api.configuration

        async def authorise(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            settings: Any = await configuration.auth_settings()
            if "BearerToken" in settings:
                request.headers["Authorization"] = settings["BearerToken"]["value"]
            request.server_hostname = configuration.tls_server_name
            return await send(request)

        connector = aiohttp.TCPConnector(limit=0, ssl=self._api.rest_client.ssl_context)
        return aiohttp.ClientSession(
            connector=connector,
            middlewares=[authorise, *middlewares],
            proxy=configuration.proxy,
            trust_env=True,
        )

    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: dict[str, Any],
        headers: dict[str, str],
        timeout: float,
    ) -> aiohttp.ClientResponse:
        _, url, headers, _, _ = await self._api.param_serialize(
            method,
            path,
            query_params=[(name, value) for name, value in query.items() if value],
            header_params=headers,
            auth_settings=["BearerToken"],
        )
        if method != "GET":
            _WRITES.labels("dry run" if query.get("dryRun") else _plural(path)).inc()
        limit = aiohttp.ClientTimeout(total=timeout or None, sock_connect=5)
        sent = await self._api.call_api(method, url, headers, body, _request_timeout=limit)
        response: aiohttp.ClientResponse = sent.response
        if response.status >= 400:
            text = await response.text()
            is_status = response.content_type == "application/json"
            raise ApiError(response.status, json.loads(text)["message"] if is_status else text)
        return response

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
        with _reaching():
            response = await self._send(method, path, body, query, headers or {}, timeout)
            result: Object = _parse(await response.read())
            return result

    async def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        try:
            return await self.request("GET", kind.path(namespace, name))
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
        """A dict is a merge patch and a list is a JSON patch."""
        form = "json-patch" if isinstance(patch, list) else "merge-patch"
        return await self.request(
            "PATCH",
            kind.path(namespace, name) + ("/status" if status else ""),
            patch,
            headers={"Content-Type": f"application/{form}+json"},
            dryRun=dry_run and "All",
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
        headers = {"Accept": _METADATA.format("List")} if metadata_only else {}
        most = 500 if metadata_only else 100
        query: dict[str, Any] = {"labelSelector": selector, "limit": most}
        while True:
            with _reaching():
                sending = self._send("GET", kind.path(namespace), None, query, dict(headers), 30)
                async with await sending as response:
                    data = await _read_up_to(response, _PAGE_BYTES if query["limit"] > 1 else inf)
            if data is None:
                query["limit"] = max(1, query["limit"] // 8)
                continue
            if len(data) < _PAGE_BYTES // 4:
                query["limit"] = min(most, 2 * query["limit"])
            page = _parse(data)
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
        """Each line begins with its time."""
        query = {"timestamps": "true", "sinceSeconds": seconds, "follow": follow and "true"}
        path = f"{POD.path(namespace, pod)}/log"
        with _reaching():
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
        headers = {"Accept": _METADATA.format("")} if metadata_only else {}
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": _WATCH_SECONDS,
            **selectors,
        }
        with _reaching():
            path = kind.path(namespace)
            async with await self._send(
                "GET", path, None, query, headers, _WATCH_SECONDS + 10
            ) as r:
                while line := await r.content.readuntil(max_size=2**26):
                    event = _parse(line)
                    if event["type"] == "ERROR":
                        raise ApiError(event["object"]["code"], event["object"]["message"])
                    yield event["type"], event["object"]
