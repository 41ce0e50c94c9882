"""A place that runs skills, seen as a user sees it, so that one test covers cluster and `serve`."""

import json
import ssl
from abc import ABC, abstractmethod

import httpx

from tests.harness.waiting import wait_for

PLAIN_HTTP = {"timeout": 90, "trust_env": False, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
"""Options for httpx. With this empty trust store, a new client need not read every certificate."""
STREAM = {"Accept": "text/event-stream"}


class CallFailed(Exception):
    """A call that had to succeed did not. It is no AssertionError, so it ends a `wait_for`."""

    def __init__(self, reply):
        super().__init__(f"{reply.request.url.path} answered {reply.status_code}: {reply.text}")


def body_of(reply, status=200):
    """The JSON of a reply that must have this status."""
    if reply.status_code != status:
        raise CallFailed(reply)
    return reply.json()


class Site(ABC):
    def __init__(self, url, prefix="/v1", headers=None):
        self.url = url
        self.prefix = prefix
        self.headers = headers or {}
        self.http = self.connect()
        self._provided = {}

    @abstractmethod
    def put(self, name, files, settings=None):
        """Makes `files` the skill's source and `settings` its spec, without waiting.

        `shell: true` in `settings` is granted too.
        """

    @abstractmethod
    def runner_log(self):
        """A context manager for a function that reads what runners logged, ended ones included."""

    @abstractmethod
    def describe(self):
        """What someone debugging a failed test needs to see."""

    def close(self):
        self.http.close()

    def connect(self):
        """A new client, for which `/skills` is this site's catalog."""
        return httpx.Client(base_url=self.url + self.prefix, headers=self.headers, **PLAIN_HTTP)

    def call(self, name, input, headers=None):
        return self.http.post(f"/skills/{name}", json=input, headers=headers)

    def output(self, name, input):
        """The output of a call that must succeed."""
        return body_of(self.call(name, input))

    def wait_output(self, name, input, *, despite, timeout=90):
        """The output of the first call that is not refused with the status and kind `despite`."""

        def answered():
            reply = self.call(name, input)
            assert refusal(reply) != despite, reply.text
            return reply

        return body_of(wait_for(answered, timeout))

    def submit(self, name, input, headers=None):
        """Starts a run, and returns its id."""
        reply = self.call(name, input, {"Prefer": "respond-async", **(headers or {})})
        return body_of(reply, 202)["id"]

    def run(self, id, *phases, timeout=90):
        """The run, once it is in one of the phases: by default, once it is over."""

        def reached():
            run = self.http.get(f"/runs/{id}").json()
            assert run.get("phase") in (phases or ("Succeeded", "Failed", "Cancelled")), run
            return run

        return wait_for(reached, timeout)

    def probe(self, code, name="probe", **more):
        """What `code` gives inside a `probe` skill, as text, or the name of what it raised."""
        return self.output(name, {"code": code, **more})["result"]

    def catalog(self):
        return {skill["name"]: skill for skill in self.http.get("/skills").json()["skills"]}

    def health(self, name):
        return self.http.get(f"/skills/{name}/health").json()

    def deploy(self, name, files, settings=None):
        """Puts new content and waits until it answers. For a live setting alone, use `put`."""
        before = _revisions(self.health(name))
        self.put(name, files, settings=settings)
        return self.wait_ready(name, unlike=before)

    def provide(self, skills, settings=None):
        """Deploys, all at once, those of the named skills that no earlier test has provided.

        Each gets the same `settings`.
        """
        for name, files in skills.items():
            if name not in self._provided:
                self._provided[name] = files
                self.put(name, files, settings=settings)
            assert self._provided[name] == files, f"another test has provided another {name}"
        for name in skills:
            self.wait_ready(name)

    def wait_ready(self, name, unlike=frozenset()):
        def ready():
            health = self.health(name)
            assert health.get("ready") and _revisions(health) != unlike, str(health)
            return health

        return wait_for(ready)

    def wait_stalled(self, name, reason):
        def stalled():
            health = self.health(name)
            assert health.get("reason") == reason and not health["ready"], health
            return health

        return wait_for(stalled)


def _revisions(health):
    return {target["revision"] for target in health.get("traffic") or []}


def refusal(reply):
    """The status and kind of a reply, to compare with the error that a test expects."""
    return reply.status_code, reply.json().get("kind")


def events(response):
    """The name and the data of each event in the reply to a request with STREAM."""
    lines = (line for line in response.iter_lines() if line.startswith(("event:", "data:")))
    for line in lines:
        yield line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))
