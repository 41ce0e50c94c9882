"""`skillctl test` runs the tests in a skill's own `tests/` folder, in the sandbox."""

import json
import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import index
from tests.harness.commands import SKILLCTL
from tests.harness.servers import folder_server
from tests.harness.skills import echo, write

SCRIPTS = {
    "SKILL.md": "---\ndescription: Adds.\n---\nRun it.\n",
    "scripts/add.py": "def add(a, b):\n    return a + b\n",
}
UNITTEST = """\
import unittest
from scripts.add import add

class Sums(unittest.TestCase):
    def test_right(self):
        print("noise")
        self.assertEqual(add(1, 1), 2)

    def test_wrong(self):
        self.assertEqual(add(1, 1), 3)

    @unittest.skip("later")
    def test_later(self): ...
"""
PYTEST = """\
import pytest, helper, tiny

@pytest.mark.parametrize("number", [1, 2])
def test_odd(number, tmp_path):
    (tmp_path / "file").write_text(tiny.VERSION)
    assert number == helper.ONE
"""
NODE = """\
const { describe, it } = require("node:test"), assert = require("node:assert");
describe("sums", () => {
  it("right", () => assert.equal(1, 1));
  it("wrong", () => {
    assert.equal(1, 2);
  });
});
"""


def outcome(folder, files, env=None):
    """Returns the counts of passed and skipped tests, and the failures by their places."""
    write(folder, files)
    command = [SKILLCTL, "test", "--json", folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.stdout, done.stderr
    [result] = json.loads(done.stdout)
    tests = result["tests"]
    assert (done.returncode, result["failures"]) == (int(bool(tests["failed"])), [])
    failed = {
        f"{Path(each['file']).relative_to(folder / 'tests')}:{each['line']}": each["message"]
        for each in tests["failed"]
    }
    return tests["passed"], tests["skipped"], failed


def test_unittest_and_programs_need_no_package(tmp_path):
    files = SCRIPTS | {
        "tests/test_add.py": UNITTEST,
        "tests/test_broken.py": UNITTEST.replace("import add", "import absent"),
        "tests/test_program.py": "print(1)\nassert 1 == 2, 'unequal'\n",
        "tests/test_good.sh": "python scripts/add.py\n",
        "tests/test_bad.sh": "set -e\ntrue\ntest -f absent\ntrue\n",
    }
    passed, skipped, failed = outcome(tmp_path, files)
    places = {"test_add.py:10", "test_broken.py:2", "test_program.py:2", "test_bad.sh:3"}
    assert (passed, skipped, set(failed)) == (2, 1, places)
    assert failed["test_add.py:10"] == "AssertionError: 2 != 3"
    shown = subprocess.run([SKILLCTL, "test", tmp_path], capture_output=True, text=True).stdout
    assert "2 of 6 tests, 1 skipped" in shown and "test_add.py:10: Sums.test_wrong: Ass" in shown


def test_pytest_is_supplied_beside_the_skills_packages(tmp_path):
    files = echo(dependencies={"python": ["tiny"]}) | {
        "tests/helper.py": "ONE = 1",
        "tests/test_odd.py": PYTEST,
        "tests/test_broken.py": "import pytest\nimport absent\n",
    }
    with closing(index.OpenIndex()) as packages:
        packages.files |= index.installed("pytest", "pluggy", "iniconfig", "packaging", "pygments")
        packages.files |= index.wheel("tiny", "1.0")
        env = index.variables(packages.url, tmp_path)
        passed, _, failed = outcome(tmp_path / "echo", files, env)
    assert (passed, set(failed)) == (1, {"test_odd.py:6", "test_broken.py:2"})
    assert failed["test_odd.py:6"].startswith("assert 2 == 1")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_node(tmp_path):
    files = SCRIPTS | {"tests/sums.test.js": NODE, "tests/broken.test.js": "\nabsent();"}
    passed, _, failed = outcome(tmp_path, files)
    assert (passed, set(failed)) == (1, {"sums.test.js:5", "broken.test.js:2"})


def test_tests_reach_no_network_and_no_other_file(tmp_path):
    (tmp_path / "private").write_text("text")
    with folder_server(tmp_path) as url:
        files = echo(network=True) | {
            "tests/test_file.py": f"open({str(tmp_path / 'private')!r})",
            "tests/test_host.py": f"import urllib.request as r; r.urlopen({url!r})",
        }
        passed, _, failed = outcome(tmp_path / "echo", files)
    assert passed == 0 and "PermissionError" in failed["test_file.py:1"]
    assert "URLError" in failed["test_host.py:1"]


def test_tests_that_end_the_process_fail(tmp_path):
    files = SCRIPTS | {"tests/test_add.py": f"import os; os._exit(0)\n{UNITTEST}"}
    assert "did not finish" in outcome(tmp_path, files)[2]["test_add.py:1"]


def test_data_is_no_test(tmp_path):
    files = SCRIPTS | {"tests/test_input.json": "{}", "tests/fixtures/test_sample.py": "1 / 0"}
    assert outcome(tmp_path, files) == (0, 0, {})
