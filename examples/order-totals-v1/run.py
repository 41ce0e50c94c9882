import json
import os
import sys

import pg8000.native

TRANSIENT = 75

request = json.load(sys.stdin)
try:
    database = pg8000.native.Connection(
        os.environ["PGUSER"],
        host=os.environ["PGHOST"],
        port=int(os.environ["PGPORT"]),
        password=os.environ["PGPASSWORD"],
        database=os.environ["PGDATABASE"],
        timeout=3,
    )
except pg8000.native.InterfaceError as error:
    print(f"cannot reach the database: {error}", file=sys.stderr)
    sys.exit(TRANSIENT)

with database:
    query = "SELECT count(*), sum(amount) FROM orders WHERE customer = :customer"
    [[orders, total]] = database.run(query, customer=request["customer"])

if not orders:
    print(json.dumps({"error": "E_SKILL_001", "message": "no orders for this customer"}))
    sys.exit(1)
print(json.dumps({"orders": orders, "total": float(total)}))
