"""A FastMCP server whose tool runs in its own process, with all that costs time turned off.

It runs in an environment of its own. Argument: PORT.
"""

import sys

import uvicorn
from fastmcp import FastMCP

server = FastMCP("peer", dereference_schemas=False)


@server.tool
async def worker(text: str) -> dict:
    return {"echo": text}


app = server.http_app(stateless_http=True, json_response=True, host_origin_protection=False)
uvicorn.run(
    app, port=int(sys.argv[1]), loop="uvloop", http="httptools", log_level="error", access_log=False
)
