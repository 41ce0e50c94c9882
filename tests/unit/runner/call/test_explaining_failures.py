"""What counts as a crash, and the advice that a caller gets, from real programs' output."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from skill_operator.runner.call import failure

CONFIG = SimpleNamespace(
    network=False, distributions={"PIL": "pillow", "google.auth": "google-auth"}
)


def run(command, folder):
    (folder / "broken.py").write_text("def (:\n")
    command = command.replace("python", f"{sys.executable} -S")
    done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("command", "crashed"),
    [
        ("python -c 1/0", True),
        ("python -c 1/0; echo next >&2; false", True),
        ("python -c 1/0 || true", False),
        ("python broken.py", True),
        ("python -c 'raise ExceptionGroup(\"g\", [KeyError()])'", True),
        ("python -c 'raise SystemExit(\"ValueError: no such row\")'", False),
        ("node -e 'throw 1'", True),
        ("node -e 'console.error(new Error()); process.exit(1)'", False),
        ("kill -TERM $$", True),
        ("sh -c 'kill -KILL $$'; exit", True),
        ("exit 129", False),
    ],
)
def test_a_crash_is_a_signal_or_an_uncaught_exception(tmp_path, command, crashed):
    assert failure.crashed(*run(command, tmp_path)) is crashed


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("python -c 'from PIL import Image'", "requirements.txt: pillow"),
        ("python -m PIL", "requirements.txt: pillow"),
        ("python -c 'import google.auth'", "requirements.txt: google-auth"),
        ("python -c 'import unheard_of'", "add that package to the skill's requirements.txt."),
        ("python -c 'import winreg'", "set `image` to one that has it."),
        ("node -e 'require(\"@acme/kit/sub\")'", 'package.json: "@acme/kit": "*"'),
        ("node -e 'import(\"left.pad\")'", 'package.json: "left.pad": "*"'),
        ("node -e Bun.spawn", "needs Bun itself. Set `image` to an image that has it."),
        ("no-ffmpeg", "no-ffmpeg is not installed. Set `image` to an image that has it."),
        ("python -c 'open(\"absent\")'", "$SKILL_DIR."),
    ],
)
def test_advice_names_the_line_to_add(tmp_path, command, ending):
    assert failure.advice(run(command, tmp_path)[1], CONFIG).endswith(ending)


@pytest.mark.parametrize("command", ["node -e 'require(\"./absent\")'", "python -c 1/0"])
def test_other_failures_get_no_advice(tmp_path, command):
    assert failure.advice(run(command, tmp_path)[1], CONFIG) == ""


@pytest.mark.parametrize(
    ("entrypoint", "source", "ending"),
    [
        ("run.py", "def late():\n    import PIL\nlate()", "requirements.txt: pillow"),
        ("run.sh", "python -c 'import PIL'", "requirements.txt: pillow"),
        ("run.mjs", "import 'ms'", 'package.json: "ms": "*"'),
    ],
)
def test_a_typed_calls_error_names_the_line_to_add(start, entrypoint, source, ending):
    runner = start({entrypoint: source}, entrypoint=entrypoint, distributions={"PIL": "pillow"})
    assert runner.error()["message"].endswith(ending)
