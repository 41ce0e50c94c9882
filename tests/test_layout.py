"""The source tree stays one that a newcomer can read. import-linter holds its layers."""

import re
from collections import Counter

from tests.harness.commands import ROOT

SOURCE, UNIT_TESTS = ROOT / "operator/skill_operator", ROOT / "tests/unit"


def test_no_folder_has_more_than_fifteen_modules():
    modules = Counter(path.parent for path in SOURCE.rglob("[!_]*.py"))
    assert {folder: count for folder, count in modules.items() if count > 15} == {}


def test_no_two_public_classes_share_a_name():
    texts = (path.read_text("utf-8") for path in SOURCE.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))
    assert [name for name, count in names.items() if count > 1] == []


def test_each_unit_test_is_in_the_folder_of_a_package():
    folders = {path.parent.relative_to(UNIT_TESTS) for path in UNIT_TESTS.rglob("test_*.py")}
    assert [folder for folder in folders if not (SOURCE / folder / "__init__.py").exists()] == []
