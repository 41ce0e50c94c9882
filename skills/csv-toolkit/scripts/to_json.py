"""Converts a CSV file to a JSON list of objects."""

import json
from pathlib import Path

from _table import arguments, read

parser = arguments(__doc__)
parser.add_argument("--output", type=Path, help="write here, not to standard output")
args = parser.parse_args()

text = json.dumps(read(args)[1], indent=2, ensure_ascii=False)
if args.output:
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(text + "\n", encoding="utf-8")
else:
    print(text)
