"""Finds the skills whose triggers a query holds, in a time that the other skills do not add to."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from skill_operator.base.object_key import ObjectKey

_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+[+#]*|[{_UNSPACED}]|[/@$]|\.(?=[a-z])")
"""The signs are those that tell `C++`, `/review` and `.net` from ordinary words."""

_Phrase = tuple[str, ...]


def _words(text: str) -> _Phrase:
    return tuple(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


class TriggerIndex:
    def __init__(self) -> None:
        self._phrases: dict[ObjectKey, set[_Phrase]] = {}
        self._skills: dict[_Phrase, set[ObjectKey]] = defaultdict(set)
        self._lengths: dict[str, Counter[int]] = defaultdict(Counter)
        """For each first word, how many triggers have each number of words."""

    def put(self, key: ObjectKey, triggers: Iterable[str]) -> None:
        self.remove(key)
        if phrases := set(filter(None, map(_words, triggers))):
            self._phrases[key] = phrases
        for phrase in phrases:
            self._skills[phrase].add(key)
            self._lengths[phrase[0]][len(phrase)] += 1

    def remove(self, key: ObjectKey) -> None:
        for phrase in self._phrases.pop(key, ()):
            self._lengths[phrase[0]] -= Counter([len(phrase)])
            if not self._lengths[phrase[0]]:
                del self._lengths[phrase[0]]
            self._skills[phrase].remove(key)
            if not self._skills[phrase]:
                del self._skills[phrase]

    def find(self, query: str) -> dict[ObjectKey, int]:
        """Returns each triggered skill, with the number of words in its longest trigger here."""
        words = _words(query)
        held = {
            phrase
            for at, word in enumerate(words)
            for length in self._lengths.get(word, ())
            if (phrase := words[at : at + length]) in self._skills
        }
        return {key: len(it) for it in sorted(held, key=len) for key in self._skills[it]}
