"""Reads the table for both scripts. Its underscore keeps it off the list that callers may run."""

import argparse
import csv
import io
import sys
from pathlib import Path


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("file", nargs="?", type=Path, help="default: standard input")
    parser.add_argument("--delimiter", default=",", choices=[",", ";", "|", "\t"])
    return parser


def read(args: argparse.Namespace) -> tuple[list[str], list[dict[str, str]]]:
    try:
        data = args.file.read_bytes() if args.file else sys.stdin.buffer.read()
        text = io.StringIO(data.decode("utf-8-sig"), newline="")
        lines = [row for row in csv.reader(text, delimiter=args.delimiter, strict=True) if row]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        sys.exit(f"cannot read the table: {error}")
    if not lines or len(set(lines[0])) < len(lines[0]):
        sys.exit("the first row must give each column a name of its own")
    header, *rows = lines
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            sys.exit(f"row {number} has {len(row)} cells, and the header has {len(header)}")
    return header, [dict(zip(header, row, strict=True)) for row in rows]
