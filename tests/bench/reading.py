"""Whether reading a skill takes time and memory in proportion to its size."""

import json
import time
import tracemalloc

from skill_operator.loader.lint.review import review
from skill_operator.loader.load import load

USUAL = 15_000
"""Bytes in the median public skill."""
UNITS = {
    "prose": "## Step\n\n" + "Read the file, then say what it holds. " * 5 + "\n\n",
    "table": "| a | " + "b " * 30 + "|\n",
    "nested_lists": "- " * 30 + "x\n",
    "nested_quotes": "> " * 30 + "x\n\n",
    "brackets": "[a](" * 200 + "`<script>`\n\n",
    "emphasis": "*a _b " * 200 + "`<script>`\n\n",
}


def read(unit, size):
    text = "---\ndescription: Does things.\n---\n" + unit * (size // len(unit))
    start = time.process_time()
    load({"SKILL.md": text.encode()}, "sample", review=review)
    return round(time.process_time() - start, 3)


def peak_kib(unit, size):
    tracemalloc.start()
    read(unit, size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak >> 10


def measure():
    read(UNITS["prose"], USUAL)
    return {
        name: {
            "cpu_seconds": {size: read(unit, size) for size in (USUAL, 10 * USUAL, 10**6)},
            "peak_kib": {size: peak_kib(unit, size) for size in (USUAL, 10 * USUAL)},
        }
        for name, unit in UNITS.items()
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
