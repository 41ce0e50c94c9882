"""Library modules are not offered as scripts, and every script that does something is."""

import pytest

from skill_operator.contract.compatibility import breaking_changes
from skill_operator.contract.definition import Shape
from skill_operator.loader.shapes import offered
from tests.unit.loader.samples import good, script

DEFINES = "import os\n\nLIMIT = 3\n\ndef f():\n    print(LIMIT)\n"
LOGS = "import logging\nlog = logging.getLogger()\n" + DEFINES
EXPORTS = "export const f = () => {\n  console.log(1);\n};\n"
USES = {"main.ts": 'import { f } from "./a";\nf();'}


def scripts_and_libraries(files, body=""):
    contract = good(script(body=body) | {k: text.encode() for k, text in files.items()}).contract
    assert contract.input_schema["properties"]["script"]["enum"] == contract.scripts
    return contract.scripts, contract.libraries


@pytest.mark.parametrize(
    ("path", "code", "others"),
    [
        ("a.py", DEFINES, {}),
        ("a.py", f'#!/usr/bin/env python3\n"""A library."""\n{DEFINES}', {}),
        ("a.py", f"try:\n import yaml\nexcept ImportError:\n exit(1)\n{DEFINES}", {}),
        ("a.py", f"{LOGS}sys.path.insert(0, '.')", {"main.py": "import a\na.f()"}),
        ("lib/a.py", f"{LOGS}TABLE.update(f=f)", {"lib/__init__.py": ""}),
        ("a.ts", EXPORTS, USES),
        ("a/index.js", "module.exports = {};", {"main.js": "require('./a')"}),
        ("a.ts", EXPORTS, {"cli/main.ts": 'import "../a.js";'}),
        ("a.d.ts", "declare const a: 1;", {}),
    ],
)
def test_a_library_is_not_offered(path, code, others):
    scripts, libraries = scripts_and_libraries({path: code, **others})

    assert libraries == [path]
    assert path not in scripts


@pytest.mark.parametrize(
    ("path", "code", "others"),
    [
        ("a.py", f"{DEFINES}f()", {"main.py": "import a"}),
        ("lib/a.py", f"{DEFINES}if __name__ == '__main__':\n  code = f()", {"lib/__init__.py": ""}),
        ("a.py", f"{DEFINES}result = f()", {}),
        ("a.py", f"{DEFINES}for each in 'ab':\n  f()", {}),
        ("a.py", "import does_the_work", {}),
        ("a.py", "def f(:", {}),
        ("a.ts", EXPORTS, {}),
        ("a.ts", f"{EXPORTS}f();", USES),
        ("a.ts", f"{EXPORTS}if (import.meta.main) f();", USES),
        ("a.ts", f"#!/usr/bin/env bun\n{EXPORTS}", USES),
        ("a.sh", "f() { ls; }", {"main.sh": ". ./a.sh"}),
    ],
)
def test_a_file_that_may_do_something_stays(path, code, others):
    scripts, libraries = scripts_and_libraries({path: code, **others})

    assert path in scripts
    assert libraries == []


def test_a_file_that_the_instructions_run_stays():
    assert "a.py" in scripts_and_libraries({"a.py": DEFINES}, "Run `python a.py`.")[0]


def test_a_skill_of_only_libraries_is_read_or_used_through_commands():
    files = script() | {"scripts/do.py": f"import yaml\n{DEFINES}".encode()}
    plain, shell = good(files), good(files, {"shell": True})

    assert (plain.contract.shape, plain.packages.imports) == (Shape.INSTRUCTIONS, [])
    assert (shell.contract.shape, shell.contract.scripts) == (Shape.SCRIPT, [])
    assert [each.distribution for each in shell.packages.imports] == ["pyyaml"]


@pytest.mark.parametrize("path", ["scripts/do.py", "scripts/lib.py"])
def test_a_library_that_a_stored_revision_offers_is_not_a_removed_script(path):
    new = good(script() | {path: DEFINES.encode()}).contract
    everything = new.model_copy(update={"scripts": sorted({path, *new.scripts})})
    stored = offered(everything, set(), shell=False)

    assert path in stored.scripts
    assert breaking_changes(stored, new) == []
