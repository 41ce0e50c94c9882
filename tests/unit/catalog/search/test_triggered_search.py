"""A skill is among the results whenever the query holds one of its triggers."""

from types import SimpleNamespace

import pytest

from skill_operator.base.object_key import ObjectKey
from skill_operator.calls.routes import Route
from skill_operator.catalog.search.ranking import SkillSearch
from skill_operator.contract.definition import Contract
from skill_operator.contract.settings import Live


def route(name, description="Unrelated.", *triggers):
    contract = Contract(
        name=name, description=description, shape="instructions", document="", triggers=triggers
    )
    target = SimpleNamespace(revision=SimpleNamespace(contract=contract))
    return Route(ObjectKey("default", name), None, Live(), True, target, None, 0)


async def found(search, query, routes, limit=5):
    return [each.key.name for each in await search.find(query, routes, limit)]


@pytest.mark.parametrize(
    ("trigger", "query", "matches"),
    [
        ("tl;dr", "TL;DR, please", True),
        ("code review", "a Code-Review?", True),
        ("code review", "review code", False),
        ("cat", "concatenate", False),
        ("天气", "明天天气怎么样", True),
        ("天气", "今天生气", False),
        ("pdf", "把ＰＤＦ合并", True),
        ("/review", "/review this", True),
        ("/review", "review this", False),
        ("c++", "in C", False),
        (".net", "a net", False),
        ("ship it.", "ship it", True),
    ],
)
async def test_whole_words_match(trigger, query, matches):
    assert await found(SkillSearch(), query, [route("x", "Z.", trigger)]) == ["x"] * matches


async def test_a_trigger_takes_the_last_place_from_better_matches():
    routes = [route(f"loan-{n}", "A loan.") for n in range(9)] + [route("mine", "Z.", "loan")]
    assert await found(SkillSearch(), "loan", routes, 3) == ["loan-0", "loan-1", "mine"]


async def test_greedy_triggers_leave_the_best_match_and_yield_to_longer_ones():
    routes = [route(f"greedy-{n}", "Z.", "my") for n in range(9)]
    routes += [route("best", "A loan."), route("precise", "Z.", "my loan")]
    assert await found(SkillSearch(), "my loan", routes, 3) == ["best", "greedy-0", "precise"]
    assert await found(SkillSearch(), "my loan", routes, 1) == ["best"]


async def test_triggers_follow_edits_and_reveal_no_hidden_skill():
    search, other = SkillSearch(), route("other")
    assert await found(search, "old", [route("x", "Z.", "old"), other]) == ["x"]
    assert await found(search, "old", [other]) == []
    edited = [route("x", "Z.", "new")]
    assert (await found(search, "old", edited), await found(search, "new", edited)) == ([], ["x"])
