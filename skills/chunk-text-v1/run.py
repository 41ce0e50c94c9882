import json
import sys

from chunking import chunks

request = json.load(sys.stdin)
print(json.dumps({"chunks": list(chunks(request["text"], request["size"]))}))
