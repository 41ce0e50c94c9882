"""Sieves a range one segment at a time, and reports progress after each."""

import json
import math
import sys
from itertools import compress, islice

SEGMENT = 1_000_000


def sieve(low: int, high: int) -> bytearray:
    """A flag for each number from low, which is at least 2, up to but not including high."""
    flags = bytearray([1]) * (high - low)
    for factor in range(2, math.isqrt(high) + 1):
        if factor == 2 or factor % 2:
            first = max(factor * factor, low + -low % factor)
            flags[first - low :: factor] = bytes(len(range(first, high, factor)))
    return flags


request = json.load(sys.stdin)
if request["end"] < request["start"]:
    print(json.dumps({"error": "E_SKILL_001", "message": "end is below start"}))
    sys.exit(1)

start, stop = max(request["start"], 2), request["end"] + 1
count, primes = 0, []
for low in range(start, stop, SEGMENT):
    high = min(low + SEGMENT, stop)
    flags = sieve(low, high)
    count += flags.count(1)
    primes += islice(compress(range(low, high), flags), request["limit"] - len(primes))
    progress = {"progress": high - start, "total": stop - start, "found": count}
    print("[event] sieved", json.dumps(progress), flush=True)

print(json.dumps({"count": count, "primes": primes}))
