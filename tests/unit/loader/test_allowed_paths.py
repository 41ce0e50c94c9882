"""lint warns of an `allowed_paths` entry that allows nothing."""

import pytest

from skill_operator.loader.lint.review import review
from skill_operator.loader.load import load
from tests.unit.loader.samples import script

VOLUME = "volumes: [{claim: data, path: /data/in}]"


@pytest.mark.parametrize(
    ("keys", "lines"),
    [
        ("allowed_paths: [/tmp/]", [3]),
        (f"{VOLUME}\nallowed_paths:\n- /data\n- /data/in/a\n- /data/inbox", [7]),
        (VOLUME, []),
    ],
)
def test_an_entry_outside_every_volume(keys, lines):
    found = load(script(keys), "fallback", review=review).diagnostics

    assert [(each.code, each.line) for each in found] == [("allowed-path", line) for line in lines]
    assert all("TMPDIR" in each.message for each in found)
