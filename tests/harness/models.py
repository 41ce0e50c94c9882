"""A scriptable OpenAI-compatible provider, which listens where pods and `serve` can reach it."""

import fcntl
import json
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

import yaml

from tests.harness.commands import ROOT, node_folder
from tests.harness.servers import serving

PORT = 8098
"""tests/cluster/values.yaml has the cluster look for its models on this port of the node."""
KEY, KEY_SECRET = "sk-model-s3cret", "model-key"
PROMPT_TOKENS = 11
MODELS = yaml.safe_load((ROOT / "tests/cluster/values.yaml").read_text())["models"]
"""`small`, `large` and `batch`, which cannot stream and has no key."""
OVERFLOWS = {
    "openai": {
        "error": {
            "message": "Your input exceeds the context window of this model.",
            "type": "invalid_request_error",
            "code": "context_length_exceeded",
        }
    },
    "vllm": {
        "object": "error",
        "message": "This model's maximum context length is 4096 tokens.",
        "type": "BadRequestError",
        "code": 400,
    },
    "llama.cpp": {
        "error": {
            "code": 400,
            "message": "request (5000 tokens) exceeds the available context size (4096 tokens)",
            "type": "exceed_context_size_error",
        }
    },
}


@dataclass
class Says:
    """A reply in which each word is one token, and one chunk of a stream."""

    text: str
    usage: bool = True
    then: str = "end"
    """After its words a stream can `end`, `break` off, or `hang` until the client hangs up."""


@dataclass
class Raw:
    """A reply with exactly this body, which is JSON unless it is bytes."""

    status: int
    body: object = field(default_factory=lambda: {"error": {"message": "The mock refuses."}})
    headers: dict = field(default_factory=dict)


OVERFLOW = Raw(400, OVERFLOWS["openai"])
SILENCE, DISCONNECT = "silence", "disconnect"


@dataclass
class Received:
    model: str
    """The name that the gateway has for the model."""
    path: str
    headers: dict
    body: dict
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Is set when the client leaves a reply that hangs or is silent."""

    @property
    def authorization(self):
        return self.headers.get("Authorization")


class MockProvider:
    """Serves all of MODELS. Unless it is scripted, each answers `Hello from NAME`."""

    def __init__(self, port=0):
        self.requests, self._scripts, self._running = [], defaultdict(list), ExitStack()
        handler = type("Handler", (_Handler,), {"provider": self})
        self.url = self._running.enter_context(serving(handler, port)) + "/v1"

    def close(self):
        self._running.close()

    def script(self, model, *replies):
        """Sets a model's next replies. The last one repeats."""
        self._scripts[model] = list(replies)

    def next_reply(self, model):
        script = self._scripts[model] or [Says(f"Hello from {model}")]
        return script.pop(0) if len(script) > 1 else script[0]

    @property
    def asked(self):
        return [request.model for request in self.requests]

    def entries(self):
        """MODELS as `--models` takes them, with the key in the variable MODEL_KEY."""
        key = {"apiKeyEnv": "MODEL_KEY"}
        return [
            each | {"url": self.url} | (key if "apiKeySecret" in each else {}) for each in MODELS
        ]

    def serve_options(self, folder):
        """The options for skillctl, which also needs `env()`."""
        (folder / "models.yaml").write_text(yaml.safe_dump(self.entries()))
        return "--models", folder / "models.yaml"

    def env(self):
        return {"MODEL_KEY": KEY}


@contextmanager
def cluster_provider():
    """Waits until no other test uses the cluster's models, and then serves them."""
    with (node_folder() / "models.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        provider = MockProvider(PORT)
        try:
            yield provider
        finally:
            provider.close()


class _Handler(BaseHTTPRequestHandler):
    """It closes each connection, so none leads to the provider of an earlier test."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = {each["model"]: each["name"] for each in MODELS}.get(body["model"], body["model"])
        self.received = Received(model, self.path, dict(self.headers), body)
        self.provider.requests.append(self.received)
        reply, self.close_connection = self.provider.next_reply(model), True
        with suppress(ConnectionError):
            if reply == SILENCE:
                self.wait_for_hang_up()
            elif isinstance(reply, Raw):
                self.answer(reply)
            elif isinstance(reply, Says):
                self.say(reply, body)

    def say(self, reply, body):
        words = reply.text.split(" ")
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": len(words)}
        usage["total_tokens"] = sum(usage.values())
        common = {"id": "mock", "created": 0, "model": body["model"]}
        if not body.get("stream"):
            message = {"role": "assistant", "content": reply.text}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            whole = common | {"object": "chat.completion", "choices": choices}
            return self.answer(Raw(200, whole | ({"usage": usage} if reply.usage else {})))
        common["object"] = "chat.completion.chunk"
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for number, word in enumerate(words):
            choice = {"index": 0, "delta": {"content": f" {word}" if number else word}}
            self.event(json.dumps(common | {"choices": [choice]}))
        if reply.then == "hang":
            self.wait_for_hang_up()
        elif reply.then == "end":
            if reply.usage and body.get("stream_options", {}).get("include_usage"):
                self.event(json.dumps(common | {"choices": [], "usage": usage}))
            self.event("[DONE]")
            self.wfile.write(b"0\r\n\r\n")
        return None

    def answer(self, reply):
        text = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(text)}
        self.begin(reply.status, headers | reply.headers)
        self.wfile.write(text)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, str(value))
        self.end_headers()

    def event(self, data):
        text = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(text), text))

    def wait_for_hang_up(self):
        with suppress(ConnectionError):
            self.rfile.read(1)
        self.received.hung_up.set()

    def log_message(self, *_):
        pass
