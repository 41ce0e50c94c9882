"""Finds the test files in a skill's `tests/` folder, and chooses what runs each of them."""

import re
from collections import defaultdict

from skill_operator.contract.definition import Files

_TEST_FILE = re.compile(
    r"tests/(?:[^/]+/)*(?:test(?:[-_][^/]*)?|[^/]+[-_.]test)\.(py|sh|bash|js|mjs|cjs)"
)
_DATA_FOLDER = re.compile(r"/(fixtures?|data|testdata|node_modules|\.[^/]*)/")
_PYTEST_STYLE = re.compile(
    rb"(?m)^(?:(?:import|from) pytest\b|(?:async )?def test|class Test\w*(?:\((?:object)?\))?:)"
)
_UNITTEST_STYLE = re.compile(rb"(?m)^class .*TestCase\b|^\s+(?:async )?def test\w*\(self")


def select_tests(files: Files) -> dict[str, list[str]]:
    """Returns the paths for each of `pytest`, `unittest`, `python`, `bash` and `node`.

    A file for `python` or `bash` is a program, which passes if it exits with 0.
    """
    selected: dict[str, list[str]] = defaultdict(list)
    for path, content in files.items():
        found = _TEST_FILE.fullmatch(path)
        if not found or _DATA_FOLDER.search(path):
            continue
        if found[1] != "py":
            selected["bash" if found[1].endswith("sh") else "node"].append(path)
        elif _PYTEST_STYLE.search(content):
            selected["pytest"].append(path)
        else:
            selected["unittest" if _UNITTEST_STYLE.search(content) else "python"].append(path)
    if "unittest" in selected and ("pytest" in selected or "tests/conftest.py" in files):
        selected["pytest"] += selected.pop("unittest")
    return dict(selected)
