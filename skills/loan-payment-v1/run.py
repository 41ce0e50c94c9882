"""Reads a loan's terms from stdin, and prints its payments and its total interest."""

import json
import math
import sys
from typing import NoReturn


def fail(code: str, message: str) -> NoReturn:
    print(json.dumps({"error": code, "message": message}))
    sys.exit(1)


loan = json.load(sys.stdin)
principal, months, rate = loan["principal"], loan["months"], loan["annual_rate"]
# Each message begins with an input's name, so the page shows it at that field.
if not 0 < principal <= 1e12:
    fail("E_SKILL_001", "principal must be more than 0, and at most one trillion")
if not 0 <= rate <= 100:
    fail("E_SKILL_001", "annual_rate must be from 0 to 100")
if not 1 <= months <= 600:
    fail("E_SKILL_001", "months must be from 1 to 600")

monthly = rate / 1200
if loan["method"] == "annuity":
    # The payments' present values add up to the principal. The sum also holds for a rate of 0.
    payments = [principal / sum((1 + monthly) ** -n for n in range(1, months + 1))] * months
elif loan["method"] == "linear":
    payments = [principal / months * (1 + (months - n) * monthly) for n in range(months)]
else:
    fail("E_SKILL_002", "method must be annuity or linear")

result = {
    "first_payment": round(payments[0], 2),
    "last_payment": round(payments[-1], 2),
    "total_interest": round(max(0.0, math.fsum(payments) - principal), 2),
}
print(json.dumps(result))
