"""Reads `triggers`, the words and phrases for which search always finds a skill.

Other tools give this key many forms, so a form that is not understood is passed over.
"""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic.alias_generators import to_snake

from skill_operator.contract.yaml_tree import Node
from skill_operator.loader.documents import Documents

_MAX_TRIGGERS = 50
_MAX_LENGTH = 100
_KEYS = re.compile(r"triggers?|trigger_(words|keywords|phrases)")
_INNER_KEYS = re.compile(r"(keyword|word|phrase|command)s?|primary|secondary")
_SEPARATOR = re.compile(r"[,;|\n，、；]")
_NOT_WORDS = re.compile(
    r"(?i)true|false|yes|no|none|manual|auto(matic)?|always([-_ ]on)?|model_decision|glob"
    r"|scheduled?|cron|hourly|daily|nightly|weekly|monthly"
)
"""As the whole value of the key, these say how or when another tool starts the skill."""
_CRON = re.compile(r"(?i)(cron|schedule) ?[:(].*|@\w+ly|[-\d*/,?]+( [-\d*/,?]+){2}( \S+){2,4}")


def read_triggers(documents: Documents) -> list[str]:
    found = (
        " ".join(text.split()).strip("\"'`“”「」 ")
        for keys in (*documents.keys.values(), *(it.entries for it in documents.all("metadata")))
        for key, node in keys.items()
        if _KEYS.fullmatch(to_snake(key)) and not _NOT_WORDS.fullmatch(node.text)
        for text in _phrases(node)
    )
    usable = (text for text in found if len(text) <= _MAX_LENGTH and re.search(r"\w", text))
    return list(islice(dict.fromkeys(usable), _MAX_TRIGGERS))


def _phrases(node: Node, *, is_item: bool = False) -> Iterator[str]:
    """Yields the texts of a value. An item of a list is one phrase, even if it has a comma."""
    for item in node.items:
        yield from _phrases(item, is_item=True)
    for key, inner in node.entries.items():
        if _INNER_KEYS.fullmatch(key.lower()):
            yield from _phrases(inner)
    if isinstance(node.value, str) and not _CRON.fullmatch(node.text):
        yield from [node.text] if is_item else _SEPARATOR.split(node.text)
