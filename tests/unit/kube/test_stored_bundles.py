"""A list's bundles are fetched together and once each, and only a few stay in memory."""

import asyncio
import base64
from types import SimpleNamespace

import pytest

from skill_operator.base.errors import Failure
from skill_operator.contract.bundle import pack
from skill_operator.kube.client import ApiError
from skill_operator.kube.stored_bundles import StoredBundles

REVISIONS = [SimpleNamespace(namespace="team", name=str(n), uid=str(n)) for n in range(100)]


class Api:
    def __init__(self, gone=None):
        self.asked, self.open, self.most_open, self.gone = [], 0, 0, gone

    async def request(self, method, path, timeout):
        self.asked.append(name := path.rpartition("/")[2])
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(0)
        self.open -= 1
        if name == self.gone:
            raise ApiError(404, "not found")
        return {"spec": {"bundle": base64.b64encode(pack({"name": name.encode()}))}}


async def read(bundles, number):
    files = await bundles.read_files(REVISIONS[number], REVISIONS[number + 1 :])
    assert files == {"name": str(number).encode()}


async def test_a_page_is_fetched_in_batches_and_only_its_end_is_kept():
    bundles = StoredBundles(api := Api())
    for number in range(100):
        await read(bundles, number)
    await read(bundles, 70)
    assert (api.asked, api.most_open) == ([each.name for each in REVISIONS], 16)
    await read(bundles, 0)
    assert api.asked[100] == "0"


async def test_a_revision_that_cannot_be_fetched_fails_only_its_own_read():
    bundles = StoredBundles(api := Api(gone="1"))
    await read(bundles, 0)
    with pytest.raises(Failure, match="cannot be read now"):
        await read(bundles, 1)
    await read(bundles, 2)
    api.gone = None
    await read(bundles, 1)
