"""Ranks each sentence by how common its words are in the passage, and keeps the best in order."""

import json
import re
import sys
from collections import Counter


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]{3,}", text.lower())


request = json.load(sys.stdin)
sentences = list(dict.fromkeys(re.split(r"(?<=[.!?。])\s+", request["text"].strip())))
counts = Counter(words(request["text"]))
ranked = sorted(sentences, key=lambda each: -sum(counts[word] for word in set(words(each))))
best = set(ranked[: request["sentences"]])
print(json.dumps({"summary": " ".join(each for each in sentences if each in best)}))
