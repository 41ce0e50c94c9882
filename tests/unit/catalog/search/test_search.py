"""What search finds, among which skills, and what it does when its model fails."""

import asyncio

import pytest

from skill_operator.catalog.search.embeddings import EmbeddingIndex
from skill_operator.catalog.search.ranking import SkillSearch
from tests.unit.catalog.search.test_triggered_search import route

SKILLS = {
    "loan": "Computes the monthly payments of a loan.",
    "tax": "根据收入计算个人所得税。",
    "weather": "查询城市的天气预报，支持JSON输出。",
    "sharp": "Reviews C# code.",
    "plus": "Reviews C++ code.",
    "chatty": "Use when someone says: can you help me, what should I do?",
}


async def found(finder, request, skills=SKILLS, limit=5):
    routes = [route(name, text) for name, text in skills.items()]
    return [each.key.name for each in await finder.find(request, routes, limit)]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("Can you help me with my payment?", ["loan"]),
        ("ＬＯＡＮＳ", ["loan"]),
        ("明天北京天气怎么样", ["weather"]),
        ("税", ["tax"]),
        ("json", ["weather"]),
        ("review my c#", ["sharp", "plus"]),
        ("review my C++", ["plus", "sharp"]),
        ('text:* AND (loan "\0\ud800', ["loan"]),
        ("zebra", []),
        ("", []),
    ],
)
async def test_keywords(asked, expected):
    assert await found(SkillSearch(), asked) == expected


async def test_better_matches_that_a_caller_cannot_see_take_no_place():
    finder, mine = SkillSearch(), {"mine": "A loan, among many other words."}
    theirs = {f"theirs-{number}": "loan" for number in range(20)}
    assert "mine" not in await found(finder, "loan", theirs | mine)
    assert await found(finder, "loan", mine) == ["mine"]


async def test_edits_and_removals_count_at_once_however_many_there_are():
    finder = SkillSearch()
    skills = {f"s{number}": f"Old{number}." for number in range(250)}
    assert await found(finder, "old249", skills) == ["s249"]
    for edition in range(12):  # So many segments make Tantivy merge them.
        skills["s7"] = f"Edition{edition}."
        assert await found(finder, f"edition{edition}", skills) == ["s7"]
        assert await found(finder, f"old7 edition{edition - 1}", skills) == []
    finder.forget(route("s8").key)
    assert await found(finder, "old8 back", skills | {"s8": "New."}) == []
    assert await found(finder, "old9", skills) == ["s9"]


async def test_an_edit_during_indexing_is_not_lost_and_a_cancelled_search_harms_no_other():
    finder = SkillSearch()
    first = asyncio.create_task(found(finder, "apples", {"x": "Apples."}))
    for _ in range(2):  # The search starts, and then the indexing does.
        await asyncio.sleep(0)
    first.cancel()
    assert await found(finder, "pears", {"x": "Pears."}) == ["x"]


class Model:
    """Knows that a mortgage is a loan."""

    def __init__(self):
        self.seen, self.fault = [], None

    async def __call__(self, texts):
        self.seen += texts
        if self.fault:
            return await self.fault(texts)
        return [
            [1, 0] if "a loan" in text or text in ("loan", "mortgage") else [0, 1] for text in texts
        ]


async def test_embeddings_find_what_shares_no_word_and_only_edits_are_embedded_again():
    model = Model()
    finder = SkillSearch(EmbeddingIndex(model, timeout=60))
    assert await found(finder, "mortgage", limit=1) == ["loan"]
    model.seen.clear()
    edited = SKILLS | {"loan": "Bakes bread.", "tax": "Grants a loan."}
    assert await found(finder, "mortgage", edited, limit=1) == ["tax"]
    assert sorted(model.seen) == ["loan\nBakes bread.", "mortgage", "tax\nGrants a loan."]


async def refuses(texts):
    raise ConnectionError


def gives(row):
    return lambda texts: asyncio.sleep(0, [row] * len(texts))


@pytest.mark.parametrize(
    "fault",
    [refuses, lambda _: asyncio.Event().wait(), *map(gives, (None, [1, None], [1, 2, 3], "text"))],
)
async def test_a_failing_model_leaves_keywords_and_is_used_again_once_it_works(fault):
    model = Model()
    embedding_index = EmbeddingIndex(model, timeout=0.05, backoff=0)
    await embedding_index.add(f"{name}\n{text}" for name, text in SKILLS.items())
    finder = SkillSearch(embedding_index)
    model.fault = fault
    assert await found(finder, "loan") == ["loan"]
    assert embedding_index.last_error
    model.fault = None
    assert await found(finder, "mortgage", limit=1) == ["loan"]


async def test_a_failed_model_is_not_asked_on_every_search():
    model = Model()
    model.fault, finder = refuses, SkillSearch(EmbeddingIndex(model, timeout=60))
    await found(finder, "loan")
    model.seen.clear()
    assert await found(finder, "loan") == ["loan"]
    assert model.seen == []
