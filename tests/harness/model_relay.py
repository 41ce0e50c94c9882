"""The gateway's model relay alone on a port, with the official client in front of it."""

import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import openai
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Route

from skill_operator.api.models import ModelAccess, ModelEndpoint
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.composition.settings import ModelRequirements
from skill_operator.gateway.connection import ClientConnection
from skill_operator.gateway.models import ModelRelay
from skill_operator.models.user import ModelUser
from tests.harness.models import KEY
from tests.harness.waiting import wait_for

USER = ModelUser(
    ObjectKey("sales", "writer"),
    "r1",
    "ann",
    "id-1",
    ModelRequirements(),
    ModelAccess(models=["*"]),
)


class Relayed:
    def __init__(self, url):
        self.user, self.lines = USER, []
        self.client = openai.OpenAI(base_url=url, api_key="dummy", max_retries=0)

    def become(self, **changes):
        self.user = replace(self.user, **changes)

    def chat(self, text="Hello?", model="any", **options):
        messages = [{"role": "user", "content": text}]
        return self.client.chat.completions.create(model=model, messages=messages, **options)

    def audited(self, number=1):
        """Waits for the audit line of that request, counted from one."""
        return wait_for(lambda: self.lines[number - 1 :], timeout=20)[0]


@contextmanager
def relaying(entries):
    listener = socket.create_server(("127.0.0.1", 0))
    relayed = Relayed(f"http://127.0.0.1:{listener.getsockname()[1]}/v1")
    endpoints = [ModelEndpoint(**entry) for entry in entries]
    relay = ModelRelay(endpoints, lambda each: each.api_key_env and KEY, relayed.lines.append)

    async def respond(request):
        return await relay.respond(request, request.path_params["path"], relayed.user)

    @asynccontextmanager
    async def lifespan(_):
        yield
        await relay.aclose()

    route = Route("/v1/{path:path}", respond, methods=["GET", "POST"])
    app = Starlette(routes=[route], lifespan=lifespan)
    server = uvicorn.Server(uvicorn.Config(app, http=ClientConnection, log_config=None, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        with relayed.client:
            yield relayed
    finally:
        server.should_exit = True
        thread.join()
