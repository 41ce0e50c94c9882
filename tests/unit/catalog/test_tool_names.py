"""Every skill has a function name that models accept and that leads back to it alone."""

import re

import pytest

from skill_operator.api.skill import SkillStatus
from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import RouteTable
from skill_operator.catalog.tool_names import FUNCTION_NAME, MCP_TOOL_NAME, NameRule, ShortNames


def test_function_names_lead_back_to_their_skills():
    routes = RouteTable("default", None)
    known = ShortNames(routes, FUNCTION_NAME)
    namespaces = ["default", "team", *("n" * length for length in (44, 45, 46, 47, 63))]
    names = ["a.b", "a-b", "0123456789abcdef", "x" * 62 + "a", "x" * 62 + "b"]
    keys = [ObjectKey(namespace, name) for namespace in namespaces for name in names]
    for key in keys:
        routes.put(key, SkillStatus(), [])
    for key in keys:
        name = FUNCTION_NAME.shorten(routes.name_for(key))
        assert re.fullmatch(r"[-a-zA-Z0-9_]{1,64}", name)
        assert known.resolve(name) == key
    for key in keys:
        routes.remove(key)
        name = FUNCTION_NAME.shorten(routes.name_for(key))
        assert known.resolve(name) == routes.key_for(name)


@pytest.mark.parametrize(
    ("name", "function_name", "mcp_name"),
    [
        ("team__loan-v1", "team__loan-v1", "team__loan-v1"),
        ("a.b", "a-b_2e7336dc8eba87ef", "a-b_2e7336dc"),
        (
            "n" * 20 + "__" + "x" * 27,
            "nnnnnnnnnnnnnnnnnnnn__xxxxxxxxxxxxxxxxxxxxxxxxxxx",
            "nnnnnnnnnn__xxxxxxxxxxxxxxxxxxxxxxxxxxx_79caf555",
        ),
        (
            "n" * 46 + "__" + "x" * 38,
            "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn_a718ec7b3e342305",
            "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_a718ec7b",
        ),
    ],
)
def test_tool_names_are_those_that_the_first_release_gave(name, function_name, mcp_name):
    assert FUNCTION_NAME.shorten(name) == function_name
    assert MCP_TOOL_NAME.shorten(name) == mcp_name


def test_skills_that_share_a_short_name_are_all_found_by_it():
    routes = RouteTable("default", None)
    known = ShortNames(routes, NameRule(max_length=2, hash_length=0, keep_end=True))
    keys = [ObjectKey("a", "x"), ObjectKey("b", "x")]
    for key in keys:
        routes.put(key, SkillStatus(), [])
    assert known.candidates("x_") == keys
    routes.remove(keys[0])
    assert known.candidates("x_") == keys[1:]
