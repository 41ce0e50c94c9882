"""Asks whichever model the platform chooses. The `openai` package would work here too."""

import json
import os
import sys
from urllib.request import urlopen

request = json.load(sys.stdin)
messages = [
    {"role": "system", "content": f"Summarise the text in {request['sentences']} sentences."},
    {"role": "user", "content": request["text"]},
]
body = json.dumps({"model": "any", "messages": messages, "max_tokens": 400}).encode()
with urlopen(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body) as reply:
    answer = json.load(reply)["choices"][0]["message"]["content"]
print(json.dumps({"summary": answer.strip()}))
