"""The official Python SDK as an agent would use it, and skills for it to use."""

import asyncio
import contextlib
import json
import os

import httpx2
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.harness.commands import SKILLCTL
from tests.harness.skills import typed
from tests.harness.waiting import wait_for

generations = pytest.mark.parametrize("mode", ["2026-07-28", "legacy"])

GUIDE = {"SKILL.md": "---\nname: guide\ndescription: Write release notes.\n---\nBe brief.\n"}

COUNTER = {
    "skill.md": "---\nname: Word Counter\ndescription: Use: count words\n---\nRun the script.\n",
    "scripts/count.py": "import sys\nprint(len(sys.stdin.read().split()))\n",
    "references/a b.md": "Words are split on spaces.\n",
    "assets/logo.bin": b"\xff\x00",
}


def two_steps(**settings):
    body = """
    print('[event] started {"of": 2}', flush=True)
    time.sleep(request["seconds"])
    print("[event] finished {}", flush=True)
    return {"done": True}
    """
    return typed(body, {"seconds": "number"}, timeout_seconds=200, **settings)


@contextlib.asynccontextmanager
async def over_http(site, mode, headers=None, **options):
    headers = site.headers | (headers or {})
    async with (
        httpx2.AsyncClient(headers=headers, timeout=90, trust_env=False) as http,
        Client(
            streamable_http_client(f"{site.url}/mcp", http_client=http),
            **_speaking(mode),
            **options,
        ) as client,
    ):
        yield client


def over_stdio(site, mode, *flags, **options):
    """`skillctl mcp` for the site's folder, or for its cluster."""
    args = list(map(str, flags))
    if hasattr(site, "folder"):
        args.append(str(site.folder))
    command = StdioServerParameters(
        command=str(SKILLCTL), args=["mcp", *args], env=dict(os.environ)
    )
    return Client(command, **_speaking(mode), **options)


def _speaking(mode):
    return {"mode": "legacy" if mode == "legacy" else "auto", "cache": None}


def named(site, skill):
    """What MCP calls a skill of this site."""
    return f"{site.namespace}__{skill}" if hasattr(site, "namespace") else skill


def error_of(result):
    assert result.is_error, result
    return json.loads(result.content[0].text)


def facts_of(result):
    assert not result.is_error, result.content[0].text
    return json.loads(result.content[0].text)


def person(*answers):
    """Answers each question in turn, and keeps the questions in `asked`."""

    async def answer(_, params):
        answer.asked.append(params.message)
        action, confirm = answers[len(answer.asked) - 1]
        return types.ElicitResult(action=action, content={"confirm": confirm})

    answer.asked = []
    return answer


async def eventually(condition):
    return await asyncio.to_thread(wait_for, condition)
