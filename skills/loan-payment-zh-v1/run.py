"""从标准输入读取贷款条件，输出月供和总利息。"""

import json
import math
import sys
from typing import NoReturn


def fail(code: str, message: str) -> NoReturn:
    print(json.dumps({"error": code, "message": message}))
    sys.exit(1)


loan = json.load(sys.stdin)
principal, months, rate = loan["principal"], loan["months"], loan["annual_rate"]
if not 0 < principal <= 1e12:
    fail("E_SKILL_001", "principal 须大于 0 且不超过一万亿")
if not 0 <= rate <= 100:
    fail("E_SKILL_001", "annual_rate 须在 0 到 100 之间")
if not 1 <= months <= 600:
    fail("E_SKILL_001", "months 须在 1 到 600 之间")

monthly = rate / 1200
if loan["method"] == "annuity":
    # 月供的现值之和等于本金；逐月求和，零利率也不必另算。
    payments = [principal / sum((1 + monthly) ** -n for n in range(1, months + 1))] * months
elif loan["method"] == "linear":
    payments = [principal / months * (1 + (months - n) * monthly) for n in range(months)]
else:
    fail("E_SKILL_002", "method 只能是 annuity 或 linear")

result = {
    "first_payment": round(payments[0], 2),
    "last_payment": round(payments[-1], 2),
    "total_interest": round(max(0.0, math.fsum(payments) - principal), 2),
}
print(json.dumps(result))
