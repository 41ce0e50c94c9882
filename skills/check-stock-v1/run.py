import json
import sys

STOCK = {"A1": 250, "B2": 12}

sku = json.load(sys.stdin)["sku"]
if sku not in STOCK:
    print(json.dumps({"error": "E_NO_ITEM", "message": f"There is no item {sku}."}))
    sys.exit(1)
print(json.dumps({"count": STOCK[sku]}))
