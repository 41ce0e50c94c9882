import json
import re
import sys
from pathlib import Path

request = json.load(sys.stdin)
if not re.fullmatch(r"\+[0-9]{7,15}", request["to"]):
    print(json.dumps({"error": "E_BAD_NUMBER", "message": "That is not a phone number."}))
    sys.exit(1)

file = Path("outbox", request["to"][1:] + ".txt")
file.parent.mkdir(exist_ok=True)
file.write_text(request["text"], "utf-8")
print(json.dumps({"file": str(file)}))
