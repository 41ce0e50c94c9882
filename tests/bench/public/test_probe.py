"""The probe says that a script starts exactly when the script, run for real, does start."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bench.public.trial import PROBES
from tests.harness.skills import write

GUARDED = "try:\n    import absent\nexcept ImportError:\n    "
ON_PATH = "import sys, pathlib\nROOT = pathlib.Path(__file__).parent.parent\n"
ON_PATH += "sys.path.insert(0, str(ROOT / 'lib'))\nimport helper\n"
PYTHON, NPM, OWN = "python package", "npm package", "own module"

# The first file is the script. Then come when the finding matters, and its cause.
CASES = {
    "installed": ({"s/a.py": "import json, yaml\nfrom os import path"}, None),
    "missing": ({"s/a.py": "import absent"}, ("start", PYTHON)),
    "missing member": ({"s/a.py": "from json import absent"}, ("start", PYTHON)),
    "optional": ({"s/a.py": GUARDED + "absent = None"}, ("later", PYTHON)),
    "guard exits": ({"s/a.py": GUARDED + "raise SystemExit(1)"}, ("start", PYTHON)),
    "in a function": ({"s/a.py": "def f():\n    import absent"}, ("later", PYTHON)),
    "other system": ({"s/a.py": "import os\nif os.name == 'nt':\n    import absent"}, None),
    "through a module": ({"s/a.py": "import b", "s/b.py": "import absent"}, ("start", PYTHON)),
    "edited path": ({"s/a.py": ON_PATH, "lib/helper.py": ""}, None),
    "not on the path": ({"s/a.py": "import helper", "lib/helper.py": ""}, ("start", OWN)),
    "node built-in": ({"a.js": "require('fs')\n// require('absent')"}, None),
    "required": ({"a.js": "require('./b')", "b.js": "require('absent')"}, ("start", NPM)),
    "imported": ({"a.mjs": "import {\n  a,\n} from 'absent'"}, ("start", NPM)),
    "lost file": ({"a.mjs": "import './b.mjs'"}, ("start", OWN)),
    "node optional": ({"a.js": "try {\n  require('absent')\n} catch {}"}, ("later", NPM)),
}


def run_in(folder, skill, *command):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"PATH": path, "SKILL_DIR": str(skill), "PYTHONPATH": str(skill)}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def findings(tmp_path, files):
    write(tmp_path / "skill", files)
    shutil.copytree(PROBES, tmp_path / "call")
    probed = run_in(tmp_path / "call", tmp_path / "skill", "sh", "probe.sh", next(iter(files)))
    assert probed.returncode == 0, probed.stderr
    return [tuple(line.split("\t")[:2]) for line in probed.stdout.splitlines()]


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_the_probe_agrees_with_a_real_run(tmp_path, files, expected):
    script = tmp_path / "skill" / next(iter(files))
    interpreter = "python3" if script.suffix == ".py" else "node"
    if not shutil.which(interpreter):
        pytest.skip(f"{interpreter} is not installed")
    assert findings(tmp_path, files) == ([expected] if expected else [])
    fails = run_in(tmp_path, tmp_path / "skill", interpreter, script).returncode != 0
    assert fails == (expected is not None and expected[0] == "start")


def test_the_probe_runs_none_of_the_skills_code(tmp_path):
    mark = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    files = {"a.py": mark + "import b, json", "b.py": mark, "ast.py": mark}
    assert findings(tmp_path, files) == []
    assert not (tmp_path / "ran").exists()
