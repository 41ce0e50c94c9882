import json
import os
import sys
from urllib.request import urlopen

text = json.load(sys.stdin)["text"]
body = json.dumps({"text": text}).encode()
with urlopen(f"{os.environ['SKILL_API']}/skills/gzip-size-v1", body) as reply:
    packed = int(json.load(reply)["stdout"])
print(json.dumps({"percent": max(0, 100 - 100 * packed // len(text.encode()))}))
