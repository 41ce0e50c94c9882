"""Reads a request on stdin and prints the statistics of its text."""

import json
import math
import re
import sys
from collections import Counter
from typing import NoReturn

WORDS_PER_SECOND = 4


def fail(code: str, message: str) -> NoReturn:
    print(json.dumps({"error": code, "message": message}))
    sys.exit(1)


request = json.load(sys.stdin)
text = request["text"]
words = re.findall(r"\w+(?:['’-]\w+)*", text.lower())
if not words:
    fail("E_SKILL_001", "the text has no words")
if request["top"] < 0:
    fail("E_SKILL_002", "top is negative")

frequent = Counter(words).most_common(request["top"])
result = {
    "characters": len(text),
    "words": len(words),
    "sentences": sum(bool(re.search(r"\w", part)) for part in re.split(r"[.!?]\s", text)),
    "reading_seconds": math.ceil(len(words) / WORDS_PER_SECOND),
    "top_words": [{"word": word, "count": count} for word, count in frequent],
}
print(json.dumps(result))
