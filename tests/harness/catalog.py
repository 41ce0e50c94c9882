"""A cluster's gateway in this process, with many skills, which a stand-in API server makes up."""

import asyncio
import contextlib
import functools
import itertools
import json
import random
from collections import defaultdict
from types import SimpleNamespace

import httpx

from skill_operator.api import names
from skill_operator.api.platform import Platform
from skill_operator.api.revision import SkillRevisionSpec
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.runner_client import RunnerClient
from skill_operator.calls.stages.rate_limit import RateLimiter
from skill_operator.catalog.catalog import Catalog
from skill_operator.contract.bundle import pack
from skill_operator.gateway.app import Server, application, listen
from skill_operator.gateway.cluster.feed import Feed
from skill_operator.gateway.cluster.grants import Grants
from skill_operator.gateway.cluster.reviews import Reviews
from skill_operator.gateway.http.front import HttpFront
from skill_operator.kube.client import KubeClient
from skill_operator.loader.load import load
from tests.harness.gateway import until

PER_NAMESPACE = 100
_PROSE = "## A step\n" + "Read the `input`, then **check** it twice. " * 8 + "\n\n"
_WORDS = ["".join(letters) for letters in itertools.product("bdfgklmnprst", "aeiou", repeat=2)]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_MODERN = "2026-07-28"


def key_of(number):
    return ObjectKey(f"team-{number // PER_NAMESPACE}", f"skill-{number}")


def scope_of(number):
    """Of ten skills, one is public, three are their team's, and six are private."""
    return "public" if number % 10 == 9 else key_of(number)[0] if number % 10 < 3 else "private"


def has_code(number):
    return number % 5 >= 3


def has_alias(number):
    return number % 10 in (0, 9)


@functools.cache
def _spec(with_code):
    """A skill of 15 KB, which is the public median."""
    document = f"---\ndescription: DESCRIPTION\n---\n{_PROSE * 42}"
    files = {"SKILL.md": document.encode()} | ({"tool.py": b"print(1)\n"} if with_code else {})
    definition = load(files, "the-name").definition
    spec = SkillRevisionSpec.of("the-name", definition, pack(files))
    stored = spec.to_json()
    stored["settings"]["aliases"] = "ALIASES"
    return json.dumps(stored), definition.live.to_json()


class Api(KubeClient):
    """A caller's token is `NAMESPACE:ACCOUNT`. Each request takes `seconds`."""

    def __init__(self, count):
        self.count, self.seconds, self.reviews = count, 0, 0
        self.allowed = set()
        """The user, namespace and name of each right. An empty one stands for all."""
        self._edits, self._versions = {}, itertools.count(2)
        self._events = defaultdict(asyncio.Queue)

    def edit(self, number, description):
        self._edits[number] = description
        self._events["skills"].put_nowait(("MODIFIED", self._skill(number)))

    def delete(self, number):
        self._events["skills"].put_nowait(("DELETED", self._skill(number)))

    def grant(self, token, namespace, skills=(), *, in_force=True):
        """Binds a role for these skills, or for all. With no namespace, it is for the cluster."""
        user, name = f"system:serviceaccount:{token}", f"grant-{next(self._versions)}"
        rule = {"apiGroups": ["*"], "resources": ["skills/invoke"], "verbs": ["create"]}
        role = {"metadata": self._metadata("", name), "rules": [rule | {"resourceNames": skills}]}
        binding = {
            "metadata": self._metadata(namespace, name),
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        }
        self._events["clusterroles"].put_nowait(("ADDED", role))
        bindings = "rolebindings" if namespace else "clusterrolebindings"
        self._events[bindings].put_nowait(("ADDED", binding))
        if in_force:
            self.allowed |= {(user, namespace, skill) for skill in skills or [""]}

    async def delivered(self):
        await until(lambda: all(queue.empty() for queue in self._events.values()))

    async def pages(self, kind, *_, **__):
        numbers = list(range(self.count if kind.plural == "skills" else 0))
        random.Random(0).shuffle(numbers)
        for start in range(0, len(numbers) + 1, 100):
            items = list(map(self._skill, numbers[start : start + 100]))
            yield {"items": items, "metadata": {"resourceVersion": "1"}}

    async def watch(self, kind, *_, **__):
        while True:
            yield await self._events[kind.plural].get()

    async def request(self, method, path, body=None, **_):
        await asyncio.sleep(self.seconds)
        if path.endswith("tokenreviews"):
            token = body["spec"]["token"]
            groups = [f"system:serviceaccounts:{token.partition(':')[0]}"]
            user = {"username": f"system:serviceaccount:{token}", "groups": groups}
            return {"status": {"authenticated": True, "audiences": [names.AUDIENCE], "user": user}}
        if path.endswith("subjectaccessreviews"):
            self.reviews += 1
            user, asked = body["spec"]["user"], body["spec"]["resourceAttributes"]
            rights = itertools.product([user], ["", asked["namespace"]], ["", asked["name"]])
            return {"status": {"allowed": not self.allowed.isdisjoint(rights)}}
        return self._revision(path.rpartition("/")[2])

    def _metadata(self, namespace, name):
        version = str(next(self._versions))
        return {"namespace": namespace, "name": name, "uid": name, "resourceVersion": version}

    def _skill(self, number):
        key = key_of(number)
        revision = f"{key.name}-{next(self._versions):010x}"
        about = {"status": "True", "reason": "Serving", "message": f"{revision} serves every call"}
        about["lastTransitionTime"] = "2027-01-01T00:00:00Z"
        status = {
            "observedGeneration": 1,
            "conditions": [about | {"type": type} for type in ("Ready", "Serving")],
            "latestRevision": revision,
            "traffic": [{"revision": revision, "uid": revision, "track": "stable", "percent": 100}],
            "revisions": [{"name": revision}],
            "live": _spec(has_code(number))[1] | {"scope": scope_of(number)},
            "rollout": json.dumps({"stable": revision, "history": [revision]}),
        }
        return json.loads(json.dumps({"metadata": self._metadata(*key), "status": status}))

    def _revision(self, name):
        number = int(name.split("-")[1])
        key, words = (
            key_of(number),
            random.Random(number).choices(_WORDS, None, cum_weights=_WEIGHTS, k=50),
        )
        description = self._edits.get(number, f"Helps with task {number}: {' '.join(words)}.")
        spec = _spec(has_code(number))[0].replace("the-name", key.name)
        aliases = [f"alias-{number}"] if has_alias(number) else []
        spec = spec.replace("DESCRIPTION", description).replace('"ALIASES"', json.dumps(aliases))
        return {"metadata": self._metadata(key.namespace, name), "spec": json.loads(spec)}


@contextlib.asynccontextmanager
async def large_catalog(count, **options):
    """The options are those of the gateway's `application`."""
    api, runner_client = Api(count), RunnerClient(b"key")
    feed, grants = Feed(api, Platform(namespace="system", pod="gateway", image="")), Grants(api, [])
    reviews, limiter = Reviews(api, grants), RateLimiter()
    pipeline = Pipeline(feed.routes, reviews, runner_client, lambda _: None, limiter, None)
    catalog = Catalog(feed.routes)
    server = Server(application(HttpFront(pipeline, catalog), **options), lifespan="off")
    listener = listen("127.0.0.1", 0)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    http = httpx.AsyncClient(base_url=url, trust_env=False, timeout=300)

    def get(token, path):
        return http.get(path, headers={"Authorization": f"Bearer {token}"})

    def mcp(token, method, **params):
        meta = {"protocolVersion": _MODERN, "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": meta[name] for name in meta}
        headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": _MODERN,
            "Mcp-Method": method,
            "Mcp-Name": params.get("name", "none"),
        }
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post("/mcp", json=body, headers=headers)

    async def edit(number, description):
        before = feed.routes.get(key_of(number))
        api.edit(number, description)
        await until(lambda: feed.routes.get(key_of(number)) is not before)

    async with asyncio.TaskGroup() as tasks, contextlib.aclosing(runner_client), http:
        watches = [tasks.create_task(each.run()) for each in (feed, grants)]
        tasks.create_task(server.serve([listener]))
        try:
            await feed.synced()
            await catalog.indexed()
            yield SimpleNamespace(
                api=api, grants=grants, routes=feed.routes, url=url, get=get, mcp=mcp, edit=edit
            )
        finally:
            server.should_exit = server.force_exit = True
            for watch in watches:
                watch.cancel()
