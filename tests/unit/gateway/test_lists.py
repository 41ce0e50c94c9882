"""Pages give every skill that a caller may use exactly once, and cost no review for each skill."""

import pytest

from skill_operator.base.object_key import ObjectKey
from skill_operator.gateway.http.well_known import index_names
from tests.harness.catalog import has_alias, has_code, key_of, large_catalog, scope_of
from tests.harness.gateway import until

COUNT = 620
ADMIN, MEMBER = "system:admin", "team-0:member"
INDEX = "/.well-known/agent-skills/index.json"


@pytest.fixture
async def site():
    async with large_catalog(COUNT, max_mcp_tools=COUNT) as site:
        site.api.grant(ADMIN, "")
        yield site


def names(numbers):
    return ["__".join(key) for key in sorted(map(key_of, numbers))]


def in_scope(team):
    return {number for number in range(COUNT) if scope_of(number) in ("public", team)}


async def listed(site, token):
    return [skill["name"] for skill in (await site.get(token, "/v1/skills")).json()["skills"]]


@pytest.mark.parametrize(
    ("path", "read", "wanted"),
    [
        ("/v1/skills?", lambda page: [it["name"] for it in page["skills"]], None),
        (
            "/v1/skills?format=anthropic&",
            lambda page: [it["name"] for it in page["tools"]],
            has_code,
        ),
        ("/openapi.json?", lambda page: [it[11:] for it in page["paths"] if it[11:]], has_code),
        (f"{INDEX}?", lambda page: [it["url"].split("/")[3] for it in page["skills"]], None),
    ],
    ids=["skills", "functions", "openapi", "well-known"],
)
async def test_links_lead_through_all_that_a_request_without_pages_gets(site, path, read, wanted):
    expected = names(number for number in in_scope("team-0") if not wanted or wanted(number))
    whole = await site.get(MEMBER, path)
    assert (read(whole.json()), whole.links) == (expected, {})
    assert "next_cursor" not in whole.json()
    pages, link = [], {"url": f"?{path.partition('?')[2]}page_size=31"}
    while link:
        reply = await site.get(MEMBER, path.partition("?")[0] + link["url"])
        pages.append(read(reply.json()))
        link = reply.links.get("next")
    assert pages == [expected[start : start + 31] for start in range(0, len(expected), 31)]


async def test_a_cursor_outlasts_the_skill_that_it_names(site):
    first = (await site.get(ADMIN, "/v1/skills?page_size=2")).json()
    assert first["next_cursor"] == "team-0/skill-1"
    site.api.delete(1)
    await until(lambda: not site.routes.get(key_of(1)))
    rest = (await site.get(ADMIN, f"/v1/skills?cursor={first['next_cursor']}")).json()
    assert [skill["name"] for skill in rest["skills"]] == names(range(COUNT))[2:102]


def test_no_two_skills_share_a_name_in_the_index():
    paths = "default/c a-b/c a/b-c x/b-c x/c y/x-c y/alone"
    keys = [ObjectKey(*path.split("/")) for path in paths.split()]
    listed = index_names(keys, keys, "default")
    assert len(set(listed.values())) == len(keys)
    assert [listed[keys[at]] for at in (0, 3, 5, 6)] == ["c", "x-b-c", "x-c", "alone"]
    assert index_names(keys[1:2], keys, "default") == {keys[1]: listed[keys[1]]}


async def test_a_bad_page_is_refused_by_name(site):
    for path in ("/v1/skills", "/openapi.json", INDEX):
        for field, value in (("cursor", "x"), ("page_size", "0"), ("page_size", "1001")):
            reply = await site.get(ADMIN, f"{path}?{field}={value}")
            assert reply.json()["kind"] == "invalid_input" and field in reply.json()["message"]


async def test_mcp_gives_its_lists_in_pages(site):
    async def pages(method, field):
        found, more = [], {}
        while not found or more:
            result = (await site.mcp(ADMIN, method, **more)).json()["result"]
            found.append([entry.get("title") or entry["name"] for entry in result[field]])
            more = {"cursor": result["nextCursor"]} if "nextCursor" in result else {}
        return found

    first, second = await pages("tools/list", "tools")
    own = names(filter(has_code, range(COUNT)))
    assert len(first + second) == 3 + len(own) and first[3:] + second == own
    [prompts] = await pages("prompts/list", "prompts")
    assert prompts == [
        it.replace("skill", "alias") for it in names(filter(has_alias, range(COUNT)))
    ]
    rest = (await site.mcp(ADMIN, "prompts/list", cursor="team-6/skill-610")).json()["result"]
    assert [prompt["name"] for prompt in rest["prompts"]] == ["team-6__alias-619"]
    resources = await pages("resources/list", "resources")
    assert list(map(len, resources)) == [100] * 6 + [20]


async def test_a_list_costs_one_review_and_one_for_each_binding(site):
    in_team, anywhere = range(100, 180), range(300, 500)
    site.api.grant(MEMBER, "team-1", [key_of(number).name for number in (*in_team, 204)])
    site.api.grant(MEMBER, "", [key_of(number).name for number in anywhere])
    site.api.grant(MEMBER, "team-5")
    await site.api.delivered()
    granted = {*in_team, *anywhere, *range(500, 600)}
    assert await listed(site, MEMBER) == names(in_scope("team-0") | granted)
    assert site.api.reviews == 4


async def test_a_binding_that_the_api_server_does_not_honour_shows_nothing(site):
    site.api.grant(MEMBER, "team-1", in_force=False)
    site.api.grant(MEMBER, "team-2", ["skill-204", "skill-205"], in_force=False)
    site.api.allowed.add((f"system:serviceaccount:{MEMBER}", "team-2", "skill-205"))
    await site.api.delivered()
    assert await listed(site, MEMBER) == names(in_scope("team-0") | {205})


async def test_each_named_skill_is_reviewed_while_roles_cannot_be_watched(site, monkeypatch):
    site.api.grant(MEMBER, "team-2", ["skill-204", "skill-205"])
    await site.api.delivered()
    site.api.allowed.remove((f"system:serviceaccount:{MEMBER}", "team-2", "skill-205"))
    monkeypatch.setattr(site.grants, "stale_seconds", lambda: 60)
    assert await listed(site, MEMBER) == names(in_scope("team-0") | {204})


async def test_a_search_follows_an_edit_and_keeps_to_the_callers_skills(site):
    for number in (9, 204):
        await site.edit(number, "Counts zebras.")
    for token, expected in ((MEMBER, [9]), (ADMIN, [9, 204])):
        found = (await site.get(token, "/v1/skills?q=zebra")).json()["skills"]
        assert [skill["name"] for skill in found] == names(expected)
