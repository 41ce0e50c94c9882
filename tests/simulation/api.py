"""An API server in memory: versions, preconditions, patches, selectors and watches that lag."""

import asyncio
import itertools
import json
import re
import time

from skill_operator.base.clock import timestamp
from skill_operator.kube.client import ApiError, KubeClient

LAG_SECONDS = 1
"""The most by which a watch falls behind."""
_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)(?:/([^/]+))?(/status)?"
)


def clone(value):
    return json.loads(json.dumps(value))


def _merged(base, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(base) if isinstance(base, dict) else {}
    for key, value in patch.items():
        result[key] = _merged(result.get(key), value)
    return {key: value for key, value in result.items() if patch.get(key, 0) is not None}


def _patched(body, patch):
    if isinstance(patch, dict):
        return _merged(body, patch)
    for operation in patch:
        *parents, last = (step.replace("~1", "/") for step in operation["path"].split("/")[1:])
        target = body
        for step in parents:
            target = target[step]
        if operation["op"] == "test" and target.get(last) != operation["value"]:
            raise ApiError(422, "a test of the patch failed")
        if operation["op"] == "remove":
            del target[last]
        else:
            target[last] = operation["value"]
    return body


def _selected(body, selector):
    labels = body["metadata"].get("labels", {})
    terms = (term.partition("=") for term in (selector or "").split(",") if term)
    return all(
        name[1:] not in labels if name[0] == "!" else labels.get(name) == value
        for name, _, value in terms
    )


class Api:
    """One namespace. Stored objects are replaced and never changed, so they may be shared."""

    def __init__(self):
        self.objects, self.version = {}, 0
        self.listeners = []
        """Each is called with the plural, the old object and the new one."""
        self._uids, self._log, self._news = itertools.count(), {}, {}

    def get(self, plural, name):
        return self.objects.get(plural, {}).get(name)

    def all(self, plural):
        return list(self.objects.get(plural, {}).values())

    def create(self, plural, body):
        body = clone(body)
        metadata = body["metadata"]
        if self.get(plural, metadata["name"]):
            raise ApiError(409, "it already exists")
        metadata |= {"uid": f"uid-{next(self._uids)}", "generation": 1}
        metadata["creationTimestamp"] = timestamp(time.time())
        if plural in ("skills", "skillruns"):
            body["status"] = {"observedGeneration": -1} if plural == "skills" else {}
        return self._store(plural, None, body)

    def patch(self, plural, name, patch, *, dry_run=False):
        old = self.existing(plural, name)
        new = _patched(clone(old), clone(patch))
        if new["metadata"]["resourceVersion"] != old["metadata"]["resourceVersion"]:
            raise ApiError(409, "the object has been modified")
        new["metadata"] = {key: value for key, value in new["metadata"].items() if value != []}
        new["metadata"]["generation"] += new.get("spec") != old.get("spec")
        return new if dry_run or new == old else self._store(plural, old, new)

    def delete(self, plural, name, uid=None):
        old = self.existing(plural, name)
        if uid not in (None, old["metadata"]["uid"]):
            raise ApiError(409, "the precondition failed")
        return self._store(plural, old, None)

    def existing(self, plural, name):
        if not (body := self.get(plural, name)):
            raise ApiError(404, f"{plural} {name} not found")
        return body

    def _store(self, plural, old, new):
        self.version += 1
        body = new or clone(old)
        body["metadata"]["resourceVersion"] = str(self.version)
        if new:
            self.objects.setdefault(plural, {})[body["metadata"]["name"]] = new
        else:
            del self.objects[plural][body["metadata"]["name"]]
        change = "MODIFIED" if new else "DELETED"
        self._log.setdefault(plural, []).append((self.version, time.monotonic(), change, body))
        if news := self._news.pop(plural, None):
            news.set()
        for listener in self.listeners:
            listener(plural, old, new)
        return body

    async def changes(self, plural, since):
        log = self._log.setdefault(plural, [])
        for position in itertools.count():
            while position == len(log):
                await self._news.setdefault(plural, asyncio.Event()).wait()
            if log[position][0] > since:
                yield log[position][1:]


class Connection(KubeClient):
    """One process's client. `before_write` and `after_write` are where that process may crash."""

    def __init__(self, api, chance, before_write=None, after_write=None):
        self._api, self._chance = api, chance
        self._before_write, self._after_write = before_write, after_write
        self.namespace = "team"

    async def request(self, method, path, body=None, *, headers=None, timeout=30, **query):
        await asyncio.sleep(self._chance.uniform(0, 0.02))
        api, (plural, name, _) = self._api, _PATH.fullmatch(path).groups()
        if method == "GET":
            return clone(api.existing(plural, name)) if name else {"items": []}
        if plural == "events":
            return body
        if query.get("dryRun"):
            return api.patch(plural, name, body, dry_run=True)
        await self._before_write(f"{method} {path}")
        if method == "POST":
            stored = api.create(plural, body)
        elif method == "PATCH":
            stored = api.patch(plural, name, body)
        else:
            stored = api.delete(plural, name, body["preconditions"]["uid"])
        await self._after_write(f"{method} {path}")
        await asyncio.sleep(self._chance.uniform(0, 0.02))
        return clone(stored)

    async def pages(self, kind, namespace="", selector="", **_):
        await asyncio.sleep(self._chance.uniform(0, 0.02))
        items = [body for body in self._api.all(kind.plural) if _selected(body, selector)]
        yield {"items": clone(items), "metadata": {"resourceVersion": str(self._api.version)}}

    async def watch(self, kind, namespace, since, *, labelSelector="", **_):
        async for at, change, body in self._api.changes(kind.plural, int(since)):
            if _selected(body, labelSelector):
                lag = self._chance.choice([0, 0, 0.01, 0.1, LAG_SECONDS])
                await asyncio.sleep(at + lag - time.monotonic())
                yield change, clone(body)
