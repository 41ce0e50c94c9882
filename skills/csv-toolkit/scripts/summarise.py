"""Prints a summary of each column of a CSV file."""

import json
import math
import statistics

from _table import arguments, read


def summary(cells: list[str], delimiter: str) -> dict[str, float]:
    filled = [cell.strip() for cell in cells if cell.strip()]
    counts = {"filled": len(filled), "distinct": len(set(filled))}
    # A spreadsheet writes semicolons between cells where its numbers have a decimal comma.
    if delimiter == ";" and not any("." in cell for cell in filled):
        filled = [cell.replace(",", ".") for cell in filled]
    try:
        numbers = [float(cell) for cell in filled]
    except ValueError:
        return counts
    if not numbers or not all(map(math.isfinite, numbers)):
        return counts
    return counts | {"min": min(numbers), "max": max(numbers), "mean": statistics.mean(numbers)}


args = arguments(__doc__).parse_args()
header, rows = read(args)
columns = {name: summary([row[name] for row in rows], args.delimiter) for name in header}
print(json.dumps({"rows": len(rows), "columns": columns}, indent=2, ensure_ascii=False))
