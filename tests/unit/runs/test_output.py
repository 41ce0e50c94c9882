"""A result is compacted before it is refused as too large."""

import json

from skill_operator.api.run import MAX_OUTPUT, compact_json
from skill_operator.runs.output import compact_to_fit


def test_the_limit_counts_neither_white_space_nor_escapes():
    value = {"z": ["é " * 300_000, 'a \\u0041 " \n', "\ud800"], "a": [1.0, {"b": None}]}
    text = json.dumps(value, indent=2).encode()
    assert len(text) > MAX_OUTPUT
    assert compact_to_fit(text) == compact_json(value).encode(errors="backslashreplace")
    assert compact_to_fit(json.dumps("é" * 530_000).encode()) is None
