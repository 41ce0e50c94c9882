"""Instruction and script skills: as tools, as the skills extension, and as a well-known index."""

import base64
import hashlib
import io
import json
import zipfile
from typing import Any

import pytest
import yaml
from mcp import MCPError, types
from pydantic import TypeAdapter

from tests.harness.agents import COUNTER, GUIDE, error_of, generations, named, over_http, over_stdio
from tests.harness.skills import echo


@pytest.fixture
def skills(shared_serve):
    shared_serve.provide({"guide": GUIDE, "word-counter": COUNTER, "echo": echo()})
    return shared_serve


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


async def ask(client, method, **params):
    request = types.Request[dict[str, Any], str](method=method, params=params)
    return await client.session.send_request(request, TypeAdapter(dict[str, Any]))


@generations
async def test_tools_disclose_a_skill_step_by_step(skills, mode):
    async with over_http(skills, mode) as client:

        async def read(name, **more):
            return await client.call_tool("read_skill", {"name": name, **more})

        listing = (await client.list_tools()).model_dump_json()
        assert "guide: Write release notes." in listing and "Be brief" not in listing
        assert "sees only the files" in listing
        assert (await read("guide")).content[0].text == GUIDE["SKILL.md"]
        assert "read_skill" in error_of(await client.call_tool("guide"))["hint"]

        assert json.loads((await read("word-counter")).content[1].text)["files"] == sorted(COUNTER)
        reference = await read("word-counter", path="./references/a b.md")
        assert reference.content[0].text == COUNTER["references/a b.md"]
        _, link = (await read("word-counter", path="assets/logo.bin")).content
        assert (await client.read_resource(link.uri)).contents[0].blob == "/wA="
        run = await client.call_tool("word-counter", {"script": "scripts/count.py", "stdin": "a b"})
        assert run.structured_content["stdout"] == "2\n"
        assert error_of(await read("echo", path="run.py"))["kind"] == "not_found"


async def test_a_long_file_is_read_in_pages(site):
    site.deploy("guide", GUIDE | {"long.txt": "x" * 50_000 + "the end"})
    file = {"name": named(site, "guide"), "path": "long.txt"}
    async with over_http(site, "2026-07-28") as client:
        assert "offset 50000" in (await client.call_tool("read_skill", file)).content[0].text
        rest = await client.call_tool("read_skill", file | {"offset": 50_000})
        assert rest.content[0].text == "the end"


@pytest.mark.parametrize("connect", [over_http, over_stdio])
async def test_the_extension_passes_the_checks_that_a_host_makes(skills, connect):
    async with connect(skills, "2026-07-28") as client:
        assert "io.modelcontextprotocol/skills" in client.server_capabilities.extensions
        listing = await ask(client, "skills/list")
        assert (listing["resultType"], listing["cacheScope"]) == ("complete", "private")
        assert [len(entry["resources"]) for entry in listing["skills"]] == [1, 4]
        for entry in listing["skills"]:
            assert (await ask(client, "skills/get", uri=entry["uri"]))["skill"] == entry
            assert entry["uri"] == f"skill://default/{entry['frontmatter']['name']}/SKILL.md"
            for file in entry["resources"]:
                [read] = (await client.read_resource(file["uri"])).contents
                data = read.text.encode() if hasattr(read, "text") else base64.b64decode(read.blob)
                assert (digest(data), len(data)) == (file["digest"], file["size"])
                if file["uri"] == entry["uri"]:
                    assert yaml.safe_load(read.text.split("---\n")[1]) == entry["frontmatter"]
        resources = (await client.list_resources()).resources
        assert [each.uri for each in resources] == [each["uri"] for each in listing["skills"]]
        for uri in ("skill://default/echo/run.py", "skill://default/guide/../x", "file:///x"):
            with pytest.raises(MCPError) as refused:
                await client.read_resource(uri)
            assert refused.value.code == types.INVALID_PARAMS


def test_the_index_leads_to_downloads_that_match_their_digests(skills):
    index = skills.http.get(f"{skills.url}/.well-known/agent-skills/index.json").json()
    assert [(entry["name"], entry["type"], entry["description"]) for entry in index["skills"]] == [
        ("guide", "skill-md", "Write release notes."),
        ("word-counter", "archive", "Use: count words"),
    ]
    guide, counter = (skills.http.get(skills.url + entry["url"]) for entry in index["skills"])
    assert [digest(guide.content), digest(counter.content)] == [
        entry["digest"] for entry in index["skills"]
    ]
    assert guide.text == GUIDE["SKILL.md"]
    archive = zipfile.ZipFile(io.BytesIO(counter.content))
    assert set(archive.namelist()) == {"SKILL.md", *COUNTER} - {"skill.md"}
    assert archive.read("SKILL.md").startswith(b"---\nname: word-counter\n")
    typed = skills.http.get(f"{skills.url}/.well-known/agent-skills/echo/skill.zip")
    assert typed.status_code == 404
