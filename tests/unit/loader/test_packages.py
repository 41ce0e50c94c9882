"""What the loader finds in pyproject.toml, package.json and a skill's imports."""

import json
import sys

import pytest

from skill_operator.contract.limits import MAX_DOCUMENT, MAX_UNDECLARED
from skill_operator.loader.dependencies import distributions
from skill_operator.loader.dependencies.requirements import package_name
from skill_operator.loader.lint.review import review
from skill_operator.loader.load import load
from tests.unit.loader.samples import good, manifest, script, warnings

SHELL = {"shell": True}


def skill(files, body=""):
    return script(body=body) | {path: text.encode() for path, text in files.items()}


def needs(files, spec=None):
    """Each undeclared import as its package, or with `!` as the module that is not supplied."""
    imports = good(files, spec).packages.imports
    return [each.distribution if each.supplied else f"!{each.module}" for each in imports]


def linted(files):
    found = load(files, "fallback", review=review).diagnostics
    return [(each.code, each.file, each.line, each.message) for each in found]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import os, yaml as y, PIL.Image", ["pillow", "pyyaml"]),
        ("def f():\n    from bs4 import BeautifulSoup\nf()", ["beautifulsoup4"]),
        ("try: import numpy\nexcept ImportError: numpy = None", ["numpy"]),
        ("import json, \\\n    lxml", ["lxml"]),
        ("importlib.import_module('scipy.stats')", ["scipy"]),
        ("type Pair[T] = tuple[T, T]\nimport httpx", ["httpx"]),
        ("from google import genai", ["google-genai"]),
        (
            "from google.cloud import (\n storage,  # a, b\n nothing)",
            ["!google.cloud.nothing", "google-cloud-storage"],
        ),
        ("from azure.storage.blob.aio import Client", ["azure-storage-blob"]),
        ("import torch, yml", ["!torch", "!yml"]),
        ('"""\nimport yaml\n"""  # import numpy\nx = "import lxml"', []),
        (
            "\nif TYPE_CHECKING:\n    pass\n\n    import pandas\nimport yaml",
            ["pyyaml"],
        ),
        ("from . import yaml\nfrom .numpy import x\nyield from items", []),
        ("import pandas as pd\npd.read_excel(path)", ["openpyxl", "pandas"]),
        ("book.read_excel(path)", []),
    ],
)
def test_the_imports_of_a_script(code, expected):
    assert needs(skill({"scripts/do.py": code})) == expected


def test_an_import_has_its_place_and_a_large_one_its_name():
    files = skill({"scripts/do.py": '"""Two\nlines."""\n\nimport whisper'})

    [found] = good(files).packages.imports

    assert (found.distribution, found.supplied) == ("openai-whisper", False)
    assert (found.file, found.line) == ("scripts/do.py", 4)


@pytest.mark.parametrize(
    ("module", "files"),
    [
        ("yaml", {"requirements.txt": "PyYAML==5.4"}),
        ("cv2", {"requirements.txt": "opencv_python"}),
        ("psycopg2", {"requirements.txt": "psycopg2"}),
        ("rarely", {"requirements.txt": "python-rarely"}),
        ("PIL", {"pyproject.toml": "[project]\ndependencies = ['Pillow']"}),
        ("yaml", {"scripts/yaml.py": ""}),
        ("yaml", {"yaml/__init__.py": ""}),
        ("docx.tools", {"scripts/docx/tools.py": ""}),
        ("toml", {"vendor/toml.py": "", "scripts/_set_up.py": "sys.path.append('vendor')"}),
        ("core.frames", {"core/frames.py": ""}),
    ],
)
def test_a_declaration_or_the_skills_own_module_wins(module, files):
    assert needs(skill({"scripts/do.py": f"import {module}", **files})) == []


@pytest.mark.parametrize(
    "files",
    [
        {"scripts/openai.py": "import openai"},
        {"scripts/do.py": "import openai", "scripts/openai/notes.py": ""},
        {"lib/__init__.py": "", "lib/openai.py": "", "lib/chat.py": "import openai"},
        {"scripts/do.py": "import openai", "requirements.txt": "types-openai"},
    ],
)
def test_a_mere_likeness_of_names_provides_nothing(files):
    assert needs(skill(files)) == ["openai"]


def test_only_the_code_that_runs_counts():
    others = {"lib/model.py": b"import numpy", "test_run.py": b"import pytest"}
    typed = manifest("inputs: []") | others | {"run.py": b"from lib import model"}
    scripted = skill({"templates/app.py": "import flask", "tests/test_do.py": "import pytest"})

    assert needs(typed) == ["numpy"]
    assert needs(scripted) == []


def test_python_inside_a_shell_script_counts():
    code = (
        "python3 - <<EOF\nimport yaml\nEOF\npython -c 'import os; import lxml'\nimport a.png b.png"
    )

    assert needs(skill({"scripts/do.sh": code})) == ["lxml", "pyyaml"]


def test_code_blocks_count_only_with_a_shell_and_only_if_they_are_well_known():
    body = (
        "```python\nfrom PIL import Image\nimport your_app\n```\nimport numpy\n"
        "```js\nimport yaml from 'yaml'\n```\n```bash\npython -m markitdown a.txt\n```"
    )
    files = skill({"references/more.md": "1. Then:\n   ~~~py\n   import scipy\n   ~~~"}, body)

    assert needs(files) == []
    assert needs(files, SHELL) == ["pillow", "markitdown", "scipy"]
    assert good(files, SHELL).packages.imports[0].line == 6


def test_nothing_is_called_missing_from_an_image():
    assert needs(skill({"scripts/do.py": "import yaml, torch, mine"}), {"image": "a"}) == ["pyyaml"]


def test_the_table_names_only_third_party_modules_in_their_normal_form():
    known = distributions.known_modules()
    names = [name for each in known.values() for name in each.distributions]

    assert names == list(map(package_name, names))
    assert known.keys() & sys.stdlib_module_names <= {"audioop", "cgi", "distutils", "imghdr"}
    assert all(distributions.installed_name(f"{module}.x") == module for module in known)
    assert all(known[each.module].supplied for each in distributions.implied_imports())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff[project]\r\ndependencies = ['b [x] >= 1', 'a']\r\n", ["a", "b[x]>=1"]),
        ("[project]\ndependencies = ['six<1', 'a']", ["a"]),
        ("[tool.ruff]\nline-length = 100", []),
        (
            "[tool.poetry.dependencies]\npython = '^3.9'\na = '^1.2.3'\nb = '^0.2'\nc = '~1.2'\n"
            "d = '*'\ne = {version = '2.0', extras = ['x']}\nf = {version = '1', optional = true}",
            ["a<2,>=1.2.3", "b<0.3,>=0.2", "c<1.3,>=1.2", "d", "e[x]==2.0"],
        ),
    ],
)
def test_pyproject(text, expected):
    files = skill({"scripts/pyproject.toml": text, "requirements.txt": "six"})

    assert sorted(map(sorted, good(files).packages.python)) == sorted(map(sorted, expected))
    assert warnings(files) == []


def package(**lists):
    return json.dumps(lists, indent=1)


def test_package_json_gives_its_dependencies_and_what_scripts_import():
    files = {
        "package.json": package(
            dependencies={"a": "^1"}, devDependencies={"@b/c": "2", "eslint": "9", "types": "1"}
        ),
        "tools/cli/package.json": package(dependencies={"d": ""}),
        "tools/cli/main.ts": 'import c from "@b/c/x";\nimport type T from "types";\nc();',
        "eslint.config.js": 'require("eslint")',
        "templates/package.json": package(dependencies={"react": "19"}),
    }

    assert good(skill(files)).packages.npm == {"@b/c": "2", "a": "^1", "d": "*"}


def test_only_well_known_npm_packages_are_inferred():
    code = 'require("axios"); require("dotenv"); require("ws");\nrequire("axioz"); require("fs")'
    listed = package(dependencies={"dotenv": "16", "ws": "file:../ws"})
    files = skill({"scripts/do.js": code, "package.json": listed})

    assert good(files).packages.npm == {"axios": "*", "dotenv": "16"}
    assert good(files, {"image": "mine"}).packages.npm == {"dotenv": "16"}
    assert linted(files)[-1][:3] == ("import", "scripts/do.js", 2)
    assert '"axioz": "*"' in linted(files)[-1][3]


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("pyproject.toml", "[project", "cannot be read"),
        ("pyproject.toml", "[project]\ndependencies = 'a'", "not a list"),
        ("pyproject.toml", "[project]\ndependencies = ['a @ https://a.example/a.whl']", "URLs"),
        ("pyproject.toml", "project.dependencies = ['a']\ntool.uv.sources.a.path = '..'", "URLs"),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = {git = 'x'}", "URLs"),
        ("pyproject.toml", "a = " + "[" * 5000, "cannot be read"),
        ("pyproject.toml", "#" * 70_000, "over 64 KiB"),
        ("package.json", "{,}", "cannot be read"),
        ("package.json", "[]", "not a JSON object"),
        ("package.json", package(dependencies=["a"]), "not an object"),
        ("package.json", package(dependencies={f"a{n}": "1" for n in range(301)}), "over 300"),
        *(
            ("package.json", package(dependencies=entry), "is not installed")
            for entry in (
                *({"a": value} for value in ("user/a", "git+ssh://a", "npm:b", "a.tgz", "..", 1)),
                *({name: "1"} for name in ("../a", "--global", "a b")),
            )
        ),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_installed_is_a_warning(path, text, words):
    files = skill({path: text, "scripts/do.js": ""})

    [message] = warnings(files)

    assert words in message
    assert (good(files).packages.python, good(files).packages.npm) == ([], {})


def test_two_ranges_of_one_npm_package_warn_and_the_upper_wins():
    upper, lower = (package(dependencies={"a": wanted}) for wanted in "12")
    files = skill({"package.json": upper, "scripts/package.json": lower, "scripts/do.js": ""})

    assert good(files).packages.npm == {"a": "1"}
    assert "one version of 'a'" in warnings(files)[0]


def test_a_huge_skill_loads_with_a_bounded_list():
    many = "".join(f"import module{number}\n" for number in range(30_000))
    files = skill({"scripts/do.py": many, "scripts/big.py": "import yaml\n" + "#" * MAX_DOCUMENT})

    assert needs(files) == sorted(f"!module{number}" for number in range(MAX_UNDECLARED))


def test_lint_gives_the_line_to_add_only_for_what_is_not_supplied():
    [found] = linted(skill({"scripts/do.py": "import yaml\nimport whisper"}))

    assert found[:3] == ("import", "scripts/do.py", 2)
    assert "Add the line 'openai-whisper' to requirements.txt" in found[3]
