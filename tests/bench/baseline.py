"""The baseline: an `mcp` SDK server. Arguments: PORT and the skills' folder."""

import asyncio
import json
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("baseline", log_level="ERROR")


async def spawned(skill, text):
    pipe = asyncio.subprocess.PIPE
    script = f"{sys.argv[2]}/{skill}/run.py"
    process = await asyncio.create_subprocess_exec(sys.executable, script, stdin=pipe, stdout=pipe)
    output, _ = await process.communicate(json.dumps({"text": text}).encode())
    return json.loads(output)


@server.tool()
async def echo(text: str) -> dict:
    return await spawned("echo", text)


@server.tool()
async def pandas(text: str) -> dict:
    return await spawned("pandas", text)


@server.tool()
async def worker(text: str) -> dict:
    return {"echo": text}


if __name__ == "__main__":
    app = server.streamable_http_app(stateless_http=True, json_response=True)
    uvicorn.run(app, port=int(sys.argv[1]), log_level="error")
