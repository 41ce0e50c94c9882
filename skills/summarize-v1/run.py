"""Cuts a text into passages, has each summarised, and then has those summaries summarised."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

ROUNDS = 3


def call(skill: str, **input: object) -> dict:
    with urlopen(f"{os.environ['SKILL_API']}/skills/{skill}", json.dumps(input).encode()) as reply:
        return json.load(reply)


def summarise(passage: str) -> str:
    return call("summarize-passage-v1", text=passage, sentences=request["sentences"])["summary"]


request = json.load(sys.stdin)
passages = call("chunk-text-v1", text=request["text"])["chunks"]
count = len(passages)
for _ in range(ROUNDS):
    if len(passages) <= 1:
        break
    with ThreadPoolExecutor(4) as threads:
        summaries = "\n\n".join(threads.map(summarise, passages))
    print("[event] summarised", json.dumps({"passages": len(passages)}), flush=True)
    passages = call("chunk-text-v1", text=summaries)["chunks"]

summary = summarise("\n\n".join(passages)) if passages else ""
print(json.dumps({"summary": summary, "passages": count}))
