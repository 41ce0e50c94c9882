"""A skill.json with a name, a permission and inputs in forms that other tools allow."""

import re

import pytest

from tests.harness.agents import named, over_http
from tests.harness.skills import sample

EXAMPLE = {"城市": "苏州", "rows": ["苏州", "无锡"]}


def arguments_for(schema):
    """The example as a model would send it, after a check that its API accepts the schema."""
    city, rows = schema["properties"]
    assert re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", city)
    assert schema["required"] == [city]
    assert "items" in schema["properties"][rows]
    return dict(zip((city, rows), EXAMPLE.values(), strict=True))


@pytest.fixture
def deployed(site):
    if hasattr(site, "grant"):
        site.grant(permissions=["visits.read"])
    site.deploy("visit-notes", sample("visit_notes"))
    return site


async def test_it_answers_by_its_written_name_and_as_a_tool(deployed):
    assert deployed.output("visit_notes", EXAMPLE) == {"visits": 1}

    [function] = deployed.http.get("/skills", params={"format": "anthropic"}).json()["tools"]
    arguments = arguments_for(function["input_schema"])
    assert deployed.output("visit-notes", arguments) == {"visits": 1}

    name = named(deployed, "visit-notes")
    async with over_http(deployed, "legacy") as client:
        [tool] = [tool for tool in (await client.list_tools()).tools if tool.title == name]
        by_tool = await client.call_tool(tool.name, arguments_for(tool.input_schema))
        as_written = {"name": named(deployed, "visit_notes"), "input": EXAMPLE}
        by_name = await client.call_tool("call_skill", as_written)
    assert by_tool.structured_content == by_name.structured_content == {"visits": 1}
