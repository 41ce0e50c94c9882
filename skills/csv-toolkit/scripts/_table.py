"""Reads the table for both scripts. Its underscore keeps it off the list that callers may run."""

import argparse
import csv
import io
import re
import sys
from pathlib import Path

DELIMITERS = [",", ";", "|", "\t"]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", nargs="?", type=Path, help="default: standard input")
    parser.add_argument("--delimiter", choices=DELIMITERS, help="default: that of the first row")
    return parser


def delimiter_of(text: str) -> str:
    first_row = re.sub(r'"[^"]*"', "", text.lstrip().partition("\n")[0])
    best, second, *_ = sorted(DELIMITERS, key=first_row.count, reverse=True)
    if first_row.count(best) == first_row.count(second) > 0:
        sys.exit(f"the separator may be {best!r} or {second!r}. Name it with --delimiter")
    return best


def read(args: argparse.Namespace) -> tuple[list[str], list[dict[str, str]]]:
    """Returns the header and the rows, and sets `args.delimiter` if it was not given."""
    try:
        text = (args.file.read_bytes() if args.file else sys.stdin.buffer.read()).decode(
            "utf-8-sig"
        )
        args.delimiter = args.delimiter or delimiter_of(text)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=args.delimiter, strict=True)
        lines = [row for row in reader if "".join(row).strip()]
    except UnicodeDecodeError:
        sys.exit('the table is not in UTF-8. Save it again, with the format "CSV UTF-8"')
    except (OSError, csv.Error) as error:
        sys.exit(f"cannot read the table: {error}")
    if not lines or len(set(lines[0])) < len(lines[0]):
        sys.exit("the first row must give each column a name of its own")
    header, *rows = lines
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            advice = "If the columns have another separator, name it with --delimiter"
            sys.exit(f"row {number} has {len(row)} cells, and the header {len(header)}. {advice}")
    return header, [dict(zip(header, row, strict=True)) for row in rows]
