"""Finds skills by the beginnings of words, for a person who is still typing."""

import itertools
import re

from skill_operator.calls.routes import Route

_MAX_WORDS = 8


def with_prefix_matches(
    query: str, ranked: list[Route], among: list[Route], limit: int
) -> list[Route]:
    """Puts the matches by name before the ranked results, and those by description after them.

    A skill matches if each word of the query begins one of its words. It needs no revision.
    """
    words = re.findall(r"[^\W_]+", query.lower())
    if not 0 < len(words) <= _MAX_WORDS:
        return ranked
    starts = [(word, re.compile(rf"(?<![^\W_]){word}")) for word in words]

    def matches(text: str) -> bool:
        return all(word in text and start.search(text) for word, start in starts)

    def text_of(route: Route) -> str:
        described = (target.revision.contract.description for target in route.targets[:1])
        return " ".join([route.key.name, *route.live.tags, *described]).lower()

    by_name = [route for route in among if matches(route.key.name)]
    by_name.sort(key=lambda route: len(route.key.name))
    by_text = (route for route in among if matches(text_of(route)))
    found = {}
    for route in itertools.chain(by_name, ranked, by_text):
        found[route.key] = route
        if len(found) == limit:
            break
    return list(found.values())
