"""Reads the bundles that SkillRevisions hold. The most recently used stay in memory, packed."""

import asyncio
from collections.abc import Iterable
from itertools import islice

from skill_operator.api.revision import Revision, stored_bundle
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.contract.bundle import unpack
from skill_operator.contract.definition import Files
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import REVISION

_KEPT = 32
_READ_AHEAD = 15


class StoredBundles:
    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._kept: dict[str, bytes] = {}

    async def read_files(self, revision: Revision, upcoming: Iterable[Revision]) -> Files:
        """Unpacks a bundle or outline. If it must be fetched, so are the next few upcoming ones."""
        bundle = self._kept.pop(revision.uid, None)
        if not bundle:
            wanted = revision, *islice(upcoming, _READ_AHEAD)
            bundle, *_ = await asyncio.gather(*map(self._fetch, wanted))
        if not bundle:
            raise Failure(ErrorKind.UNAVAILABLE, "the skill's files cannot be read now")
        self._keep(revision, bundle)
        return await asyncio.to_thread(unpack, bundle)

    async def _fetch(self, revision: Revision) -> bytes | None:
        try:
            path = REVISION.path(revision.namespace, revision.name)
            body = await self._client.request("GET", path, timeout=5)
        except ApiError:
            return None
        self._keep(revision, bundle := stored_bundle(body))
        return bundle

    def _keep(self, revision: Revision, bundle: bytes) -> None:
        self._kept[revision.uid] = bundle
        if len(self._kept) > _KEPT:
            del self._kept[next(iter(self._kept))]
