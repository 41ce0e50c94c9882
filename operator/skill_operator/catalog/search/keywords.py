"""Scores English and Chinese text by BM25, with Tantivy."""

import itertools
import re
import unicodedata
from collections.abc import Mapping

from tantivy import (
    Document,
    Filter,
    Index,
    Occur,
    Query,
    SchemaBuilder,
    Searcher,
    TextAnalyzerBuilder,
    Tokenizer,
)

from skill_operator.base.object_key import ObjectKey

_HAN = re.compile(r"[\u3400-\u9fff]+")
_SINGLE_CHARACTER_WEIGHT = 0.3
"""One Chinese character may be a word, but is more often half of one."""

# Queries are full of these words and descriptions are not, so BM25 would give them much weight.
_STOP_WORDS = (
    "i me my we us our you your he she his her its them someone am were been being do does did "
    "doing have has had can could should would may might must what which who whom whose why how "
    "when where here those so than too very just really also any some each either about from up "
    "out off now please want need like help tell give let s t d m ll re ve don doesn won "
    "我 你 他 她 它 们 的 了 吗 呢 吧 啊 把 给 帮 请 想 是 这 那 个 怎 么 什 "
    "我们 帮我 给我 我想 我的 请问 这个 那个 一个 一下 怎么 什么 如何 可以"
)

_ANALYZER = (
    TextAnalyzerBuilder(Tokenizer.simple())
    .filter(Filter.lowercase())
    .filter(Filter.stopword("english"))
    .filter(Filter.custom_stopword(_STOP_WORDS.split()))
    .filter(Filter.stemmer("english"))
    .build()
)
_SCHEMA = (
    SchemaBuilder()
    .add_unsigned_field("row", indexed=True, fast=True)
    .add_text_field("text", tokenizer_name="words", index_option="freq")
    .build()
)


def _spaced(text: str) -> str:
    """Splits Chinese, which has no spaces, into single characters and their pairs."""

    def words(run: re.Match[str]) -> str:
        pairs = (run[0][at : at + 2] for at in range(len(run[0]) - 1))
        return " ".join(["", *run[0], *pairs, ""])

    text = unicodedata.normalize("NFKC", text)
    # The tokenizer drops signs, which are all that tells these languages from C and each other.
    text = re.sub(r"(?ai)\b([cf])#", r"\1sharp ", re.sub(r"(?ai)\bc\+\+", "cpp ", text))
    return _HAN.sub(words, text)


class KeywordIndex:
    """A keyword index that takes changes at a cost which its size does not add to.

    One thread at a time may change it, while others search. A replaced text still counts in the
    weights of words until Tantivy merges it away, so two gateways may rank close matches unalike.
    """

    def __init__(self) -> None:
        self._index = Index(_SCHEMA)
        self._index.register_tokenizer("words", _ANALYZER)
        self._index.config_reader("manual")
        self._rows: dict[ObjectKey, int] = {}
        self._new_rows = itertools.count()
        self._searched: tuple[Searcher, dict[int, ObjectKey]] = self._index.searcher(), {}

    def change(self, texts: Mapping[ObjectKey, str | None]) -> None:
        """Adds or replaces the skills' texts. None removes one."""
        rows, keys = dict(self._rows), dict(self._searched[1])
        writer = self._index.writer(heap_size=15_000_000, num_threads=1)
        for key, text in texts.items():
            if (row := rows.pop(key, None)) is not None:
                del keys[row]
                writer.delete_documents_by_query(Query.term_query(_SCHEMA, "row", row))
            if text is not None:
                rows[key] = row = next(self._new_rows)
                keys[row] = key
                document = Document(text=_spaced(text))
                document.add_unsigned("row", row)
                writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._rows, self._searched = rows, (self._index.searcher(), keys)

    def scores(self, query: str) -> dict[ObjectKey, float]:
        """Returns the score of each skill that shares a word with the query."""
        clauses = []
        for word in dict.fromkeys(_ANALYZER.analyze(_spaced(query))):
            weight = _SINGLE_CHARACTER_WEIGHT if len(word) == 1 and _HAN.match(word) else 1
            term = Query.term_query(_SCHEMA, "text", word, index_option="freq")
            clauses.append((Occur.Should, Query.boost_query(term, weight)))
        searcher, keys = self._searched
        hits = searcher.search(Query.boolean_query(clauses), len(keys) + 1).hits
        rows = searcher.fast_field_values("row", [address for _, address in hits])
        return {keys[int(row or 0)]: hit[0] for row, hit in zip(rows, hits, strict=True)}
