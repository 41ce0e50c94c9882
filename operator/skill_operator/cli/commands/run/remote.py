"""`skillctl run NAME`: one Job on a cluster, followed through the gateway."""

import json
from typing import Any

import aiohttp

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.calls.runner_client import Progress
from skill_operator.cli.output import note
from skill_operator.contract import exact_json


async def answer(response: aiohttp.ClientResponse) -> dict[str, Any]:
    body: dict[str, Any] = await response.json()
    if not response.ok:
        raise Failure.from_json(body)
    return body


async def run_as_job(
    gateway: aiohttp.ClientSession,
    path: str,
    input: dict[str, Any],
    confirmed: bool,
    progress: Progress,
) -> Reply:
    headers = {"Prefer": "respond-async", "X-Skill-Confirm": str(confirmed)}
    headers["Content-Type"] = "application/json"
    async with gateway.post(path, data=exact_json.dumps(input), headers=headers) as response:
        note(f"Started the run {(await answer(response))['id']}")
        location = response.headers["Location"]
    async with gateway.get(location, headers={"Accept": "text/event-stream"}) as response:
        if not response.ok:
            await answer(response)
        while block := await response.content.readuntil(b"\n\n", max_size=2**24):
            name, _, data = block.partition(b"\ndata: ")
            if name == b"event: progress":
                progress(*json.loads(data).values())
            elif name == b"event: error":
                raise Failure.from_json(json.loads(data))
            elif name == b"event: result":
                run = exact_json.loads(data)
                text = exact_json.dumps(run["output"])
                return Reply(0, text, run["error"] and Failure.from_json(run["error"]))
    raise Failure(
        ErrorKind.LOST, "the gateway went away", hint="The run goes on: `kubectl get skillruns`."
    )
