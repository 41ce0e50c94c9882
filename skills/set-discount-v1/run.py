import json
import sys
from pathlib import Path

request, file = json.load(sys.stdin), Path("discounts.json")
discounts = json.loads(file.read_text()) if file.exists() else {}
file.write_text(json.dumps(discounts | {request["sku"]: request["percent"]}))
print(json.dumps({"previous": discounts.get(request["sku"], 0)}))
